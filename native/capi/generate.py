"""Writes a C++ definition for each function that some headers declare.

    python generate.py OUTPUT HEADER...

Each one forwards to the function of the same name in `headrace._capi`. See forward.h.
"""

import re
import sys
from pathlib import Path

DECLARATION = re.compile(r"^(\w[\w *]*) (TFE?_\w+)\(([^;]*)\);", re.MULTILINE)
PARAMETER = re.compile(r"([\w *]*) (\w+)(?: /\* (.*) \*/)?")
HANDLE = re.compile(r"typedef struct (\w+) \1;")
WRITTEN_BY_ADDRESS = "storage"  # Other results point into it.
BORROWED_RESULTS = ("TFE_OpGetContext",)


def definition(result: str, name: str, text: str) -> str:
    text = " ".join(text.split())
    parameters = [] if text == "void" else [PARAMETER.findall(p)[0] for p in text.split(", ")]
    lengths = {note[1:-1] for _, _, note in parameters if note.startswith("[")}
    status, taken, arguments = "nullptr", [], []
    # After a failed run the caller may still delete its outputs.
    clear = ["std::fill_n(output_values, noutputs, nullptr);"] if "output_values" in text else []
    for kind, parameter, note in parameters:
        if kind == "TF_Status*":
            status = parameter
        elif note.startswith("["):
            arguments.append(f"span({parameter}, {note[1:-1]})")
        elif note == "updated":
            arguments.append(f"updated({parameter})")
        elif parameter == WRITTEN_BY_ADDRESS:
            arguments.append(f"static_cast<void*>({parameter})")
        elif parameter not in lengths:
            arguments.append(parameter)
        if note == "taken":
            taken.append(f"Taken taken{{{parameter}}};")
    call = f"forward<{result}>({', '.join(['entry', status, *arguments])})"
    if name in BORROWED_RESULTS:
        call = f"borrowed({call})"
    only_frees = taken and len(parameters) == 1
    body = (
        taken
        if only_frees
        else [*taken, *clear, f'static Entry entry{{"{name}"}};', f"return {call};"]
    )
    return f"{result} {name}({text}) {{\n  " + "\n  ".join(body) + "\n}\n"


def main() -> None:
    output, *headers = map(Path, sys.argv[1:])
    text = "".join(header.read_text() for header in headers)
    lines = ['#include "capi/forward.h"', "#include <algorithm>", "using namespace headrace::capi;"]
    lines += [
        f"template <> constexpr bool headrace::capi::is_handle<{name}> = true;"
        for name in HANDLE.findall(text)
    ]
    lines += [definition(*found) for found in DECLARATION.findall(text)]
    output.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
