"""The compiler process: `python -m kernelkit.compiler.lowering.worker FAMILY LANE_BITS`.

Each line of its input names a module, a kernel and a target of that family. It answers with a line of the
code's size, then the code.
"""

import gc
import importlib
import os
import sys
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

from kernelkit.compiler.instruction_sets import CHECKED, WITH_AVX2, target_machine
from kernelkit.compiler.lowering.kinds import MACHINE, register_models
from kernelkit.compiler.lowering.linking import Linker
from kernelkit.compiler.processes import ENTRY, GPU_TARGET
from kernelkit.language import Kernel

Compiler = Callable[[Kernel[...], str], bytes]
OBJECTS_PER_COLLECTION = 100_000  # most of Numba's objects stay alive, so frequent collections find little


def cpu_compiler(instruction_set: str) -> Compiler:
    """Return a kernel's object code. Numba lowers each function unoptimised, and LLVM optimises the whole."""
    numba.config.OPT = numba.core.config._OptLevel(0)
    # Nothing runs in this process, so Numba need not make its own machine code for each function.
    JITCodeLibrary._finalize_specific = JITCPUCodegen.set_env = lambda *_: None
    register_models(numba.extending.register_model)
    options = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    linker = Linker(lambda function, always: numba.njit(function, forceinline=always, **options))
    machine = target_machine(instruction_set)
    if machine.triple.startswith("x86"):  # it would turn selections that no CPU can predict into branches
        llvm.set_option("", "-x86-cmov-converter=false")

    def object_code(kernel: Kernel[...], _target: str) -> bytes:
        entry, signature = linker.entry(kernel)
        compiled = numba.njit(signature, **options)(entry).overloads[signature]
        module = llvm.parse_assembly(compiled.library.get_llvm_str())
        for symbol in (*module.functions, *module.global_variables):
            if symbol.name == compiled.fndesc.mangled_name:
                symbol.name, symbol.linkage = ENTRY, "external"
            elif not symbol.is_declaration and not symbol.name.startswith("llvm."):
                symbol.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.loop_unrolling = True
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
        return bytes(machine.emit_object(module))

    return object_code


def gpu_compiler() -> Compiler:
    """Return a kernel's cubin for an architecture such as sm_90. No GPU need be present."""
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this name, gone in NumPy 2.5
    from numba import cuda
    from numba.cuda import compiler, dispatcher, extending

    from kernelkit.compiler.lowering.assembler import assemble

    register_models(extending.register_model)
    linker = Linker(lambda function, always: cuda.jit(function, device=True, forceinline=always))

    def cubin(kernel: Kernel[...], architecture: str) -> bytes:
        capability = divmod(int(architecture.removeprefix(GPU_TARGET)), 10)
        dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
        entry, signature = linker.entry(kernel)
        options: dict[str, Any] = {"opt": 3, "fma": False}  # a fused multiply-add rounds unlike the CPU
        compiled = compiler.compile_cuda(
            entry, numba.types.void, signature, nvvm_options=options, cc=capability
        )
        name = compiled.fndesc.llvm_func_name
        compiler.kernel_fixup(compiled.library.get_function(name), False)
        ptx = compiled.library.get_asm_str(cc=capability).replace(name, f"{ENTRY}_{kernel.name}")
        return assemble(ptx, architecture, kernel.registers)

    return cubin


def main(family: str, lane_bits: int) -> None:
    warnings.simplefilter("ignore")
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's chatter must not mix with the code
    MACHINE.gpu, MACHINE.checks_bounds = family == GPU_TARGET, family.endswith(CHECKED)
    MACHINE.lane_bits, MACHINE.has_avx2 = lane_bits, family.removesuffix(CHECKED) in WITH_AVX2
    compile_kernel = gpu_compiler() if MACHINE.gpu else cpu_compiler(family.removesuffix(CHECKED))
    for line in sys.stdin:
        module, name, target = line.split()
        code = compile_kernel(getattr(importlib.import_module(module), name), target)
        answers.write(b"%d\n%s" % (len(code), code))
        answers.flush()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
