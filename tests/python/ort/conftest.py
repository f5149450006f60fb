import onnxruntime
import pytest

import plait
import plait.ort
from ort.sessions import LOOKUP, open_session


@pytest.fixture(scope="module")
def lookups():
    return {ort: open_session(ort, LOOKUP) for ort in (onnxruntime, plait.ort)}


@pytest.fixture
def session(ort, lookups):
    return lookups[ort]
