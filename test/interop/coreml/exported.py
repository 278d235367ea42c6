"""Has coremltools read packages that Metalbook wrote, and prints what it finds amiss in each, as JSON."""

import json
import logging
import sys
import warnings

logging.disable(logging.CRITICAL)
warnings.simplefilter("ignore")
# Importing them takes seconds, and reading a package needs neither.
sys.modules["torch"] = sys.modules["transformers"] = sys.modules["sklearn"] = None

import coremltools as ct
from coremltools.converters.mil.backend.mil.load import MILProtoExporter
from coremltools.converters.mil.frontend.milproto.load import load


def faults_in(path):
    model = ct.models.MLModel(path, skip_model_load=True)
    spec = model.get_spec()
    # This builds each op again, which checks its inputs and infers its outputs.
    program = load(spec, spec.specificationVersion, model.weights_dir)
    inferred = {var.name: var for op in program.functions["main"].operations for var in op.outputs}
    exporter = MILProtoExporter.__new__(MILProtoExporter)
    function = spec.mlProgram.functions["main"]
    for op in function.block_specializations[function.opset].operations:
        for output in op.outputs:
            var = inferred[output.name]
            if op.type not in ("const", "read_state"):
                # coremltools writes out every default, and Apple's runtime may count on that.
                missing = {name for name, given in var.op.inputs.items() if given is not None} - set(op.inputs)
                yield from (f"{output.name} lacks {name}" for name in sorted(missing))
            if exporter.types_to_proto(var.sym_type) != output.type:
                yield f"{output.name} is declared {output.type}, and inferred {var.sym_type.__type_info__()}"


def report(path):
    try:
        return list(faults_in(path))
    except (AssertionError, ValueError) as error:
        return [repr(error)]


print(json.dumps([report(path) for path in sys.argv[1:]]))
