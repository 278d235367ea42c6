"""Lets papermill pass parameters to a Metalbook notebook. kernel/notebook/parameters.ts writes the same cell.

papermill has no entry point for translators, but it imports every engine when it starts. So this module is listed as
an engine, which is papermill's own, and registers the translator when it is imported.
"""

import json
import math
import re
import threading

from papermill.engines import NBClientEngine
from papermill.exceptions import PapermillException
from papermill.models import Parameter
from papermill.translators import Translator, papermill_translators

__all__ = ["NBClientEngine", "TypeScriptTranslator"]

RESERVED = """arguments await break case catch class const continue debugger default delete do else enum eval export
extends false finally for function if implements import in Infinity instanceof interface let NaN new null package
private protected public return static super switch this throw true try typeof undefined var void while with yield"""
DECLARATION = re.compile(r"^[ \t]*(?:export\s+)?(const|let|var)\s+([^\s:=;,\[{]+)([^=\n]*)=[ \t]*(.*)", re.MULTILINE)
TAKES_JSON = re.compile(r"true\b|false\b|[\[{]")
LARGEST_SAFE_INTEGER = 2**53 - 1

# papermill inspects a notebook just before it writes its parameters, but does not pass on what it found.
inspected = threading.local()


def like_default(name, value, default):
    """The text "false" would be true, so text for a boolean, an array or an object is read as JSON."""
    if not isinstance(value, str) or not TAKES_JSON.match(default):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        problem = f"The parameter {name} takes JSON, as its default shows, and {json.dumps(value)} is not JSON."
        raise PapermillException(problem) from error


class TypeScriptTranslator(Translator):
    @classmethod
    def translate_escaped_str(cls, str_val):
        quoted = json.dumps(str(str_val), ensure_ascii=False)
        return re.sub(r"[\u2028\u2029\ud800-\udfff]", lambda match: f"\\u{ord(match[0]):04x}", quoted)

    @classmethod
    def translate_none(cls, val):
        return "null"

    @classmethod
    def translate_int(cls, val):
        return f"{int(val)}{'n' if abs(val) > LARGEST_SAFE_INTEGER else ''}"

    @classmethod
    def translate_float(cls, val):
        return repr(float(val)).removesuffix(".0") if math.isfinite(val) else json.dumps(val)

    @classmethod
    def translate_list(cls, val):
        return f"[{', '.join(map(cls.translate, val))}]"

    @classmethod
    def translate_dict(cls, val):
        # As a plain key, this one would set the prototype.
        keys = (f'["{key}"]' if key == "__proto__" else cls.translate_escaped_str(key) for key in val)
        return "{" + ", ".join(f"{key}: {cls.translate(item)}" for key, item in zip(keys, val.values())) + "}"

    @classmethod
    def translate(cls, val):
        # papermill would pass a tuple, or one of NumPy's arrays or numbers, as a string.
        plain = list(val) if isinstance(val, tuple) else val.tolist() if hasattr(val, "tolist") else val
        return super().translate(plain)

    @classmethod
    def comment(cls, cmt_str):
        return "\n".join(f"// {line}" for line in cmt_str.splitlines())

    @classmethod
    def codify(cls, parameters, comment="Parameters"):
        declared = vars(inspected).pop("declared", {})
        lines = [cls.comment(comment)]
        for name, value in parameters.items():
            if not str(name).replace("$", "_").isidentifier() or name in RESERVED.split():
                raise PapermillException(f"The parameter {json.dumps(str(name))} cannot be the name of a variable.")
            keyword, default = declared.get(name, ("let", ""))
            lines.append(f"{keyword} {name} = {cls.translate(like_default(name, value, default))};")
        return "\n".join(lines) + "\n"

    @classmethod
    def inspect(cls, parameters_cell):
        found = DECLARATION.findall(parameters_cell.source)
        inspected.declared = {name: (keyword, rest) for keyword, name, _, rest in found}
        parameters = []
        for _, name, annotation, rest in found:
            default, _, remark = rest.partition(" // ")
            kind = annotation.strip(": \t") or "None"
            parameters.append(Parameter(name, kind, default.strip().removesuffix(";"), remark.strip()))
        return parameters


papermill_translators.register("metalbook", TypeScriptTranslator)
papermill_translators.register("typescript", TypeScriptTranslator)
