"""jupyter_kernel_test, with every section on. kernel-conformance.test.js registers the kernel and runs this."""

import unittest
from typing import ClassVar

import jupyter_kernel_test


class Kernel(jupyter_kernel_test.KernelTests):
    kernel_name = "metalbook"
    language_name = "typescript"
    file_extension = ".ts"
    code_hello_world = "console.log('hello, world')"
    code_stderr = "console.error('oops')"
    code_page_something = "display?"
    code_generate_error = "throw new Error('no')"
    code_inspect_sample = "parseInt"
    code_clear_output = "display.clear()"
    code_history_pattern = "6 ? 7*"
    supported_history_operations = ("tail", "range", "search")
    completion_samples: ClassVar = [{"text": "parseFl", "matches": {"parseFloat"}}]
    complete_code_samples: ClassVar = ["1", "const a: number = 1", "function f() {}"]
    incomplete_code_samples: ClassVar = ["function f() {", "`text"]
    invalid_code_samples: ClassVar = ["const = 1", "1 1"]
    code_execute_result: ClassVar = [
        {"code": "6 * 7", "result": "42"},
        {"code": "[1, 2].map((n: number) => 2 * n)", "result": "[ 2, 4 ]"},
    ]
    code_display_data: ClassVar = [
        {"code": "display.html('<b>bold</b>')", "mime": "text/html"},
        {"code": "display.latex('x^2')", "mime": "text/latex"},
    ]


class Welcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name = "metalbook"
    support_iopub_welcome = True


if __name__ == "__main__":
    unittest.main()
