#pragma once

/// Marks what libplait.so exports; everything else in it is hidden.
#define PLAIT_API __attribute__((visibility("default")))
