"""The names of the ops, and the fields of the protobuf messages, as coremltools has them."""

import json
import sys
from pathlib import Path

from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from coremltools.proto import Model_pb2

# An enumeration is an int32.
TYPES = {
    1: "double",
    2: "float",
    3: "int64",
    4: "uint64",
    5: "int32",
    8: "bool",
    9: "string",
    11: "message",
    12: "bytes",
    13: "uint32",
    14: "int32",
}


def write(_):
    messages = {}

    def describe(message):
        if message and message.full_name not in messages:
            fields = messages[message.full_name] = {}
            for field in message.fields:
                inner = describe(field.message_type)
                fields[field.name] = {
                    "id": field.number,
                    "type": TYPES[field.type],
                    "repeated": field.is_repeated,
                    "message": inner,
                }
        return message and message.full_name

    describe(Model_pb2.Model.DESCRIPTOR)
    ops = [name for name in SSAOpRegistry.core_ops if not name.startswith("_")]
    Path(sys.argv[1], "facts.json").write_text(json.dumps({"ops": ops, "messages": messages}))
