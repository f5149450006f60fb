"""plait as a back end of `torch.compile`, for inference.

>>> compiled = torch.compile(model.eval(), backend="plait")
>>> with torch.no_grad():
...     y = compiled(x)

An installed plait is found by its entry point. In a source tree, import this module first.
"""

import torch._dynamo

from plait.torch._backend import backend
from plait.torch._fallback import FallbackWarning

__all__ = ["FallbackWarning", "backend"]

# Dynamo registers an entry point itself, after importing it, and refuses a name that it has.
if "plait" not in torch._dynamo.list_backends():
    torch._dynamo.register_backend(backend, name="plait")
