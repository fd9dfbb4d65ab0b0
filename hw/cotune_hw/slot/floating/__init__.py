"""float32 arithmetic for accelerators: pipelines that take operands every cycle and never stall."""
