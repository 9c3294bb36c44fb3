"""Headers in place of those of NVIDIA's host libraries, made from the names that the user's files use.

Their names follow one scheme, so each says what it is. A call that would compute skips the test.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from gpukernel.compiler.declarations import COMMENT_OR_STRING
from gpukernel.compiler.entry import include_line
from gpukernel.compiler.fingerprint import fingerprint
from gpukernel.compiler.records import Request

BASE = Path(__file__).with_name("absent_library.cuh")
_HEADER = re.compile(r"(cublas|cudnn|cufft|curand(?!_kernel)|cusolver|cusparse|cutensor|nccl)\w*\.h")
_HARMLESS = re.compile(r"(Create|Destroy|SetStream|SetMathMode|SetWorkspace)$")
_STATUSES = {"nccl": "Result_t", "cufft": "Result"}
_NO_TYPE = r"(?!(?:return|case|else|do)\b)"


def stand_in(header: str, request: Request) -> str:
    """Empty for a header of any other kind."""
    if header == "curand_kernel.h":
        return include_line(BASE.with_name("absent_curand.cuh"))
    if not (library := _HEADER.fullmatch(header)):
        return ""
    texts = (request.prelude, request.text, *fingerprint(request).texts())
    code = re.sub(r"(?m)^\s*#\s*include.*", "", COMMENT_OR_STRING.sub(" ", "\n".join(texts)))
    guard = f"GPUKERNEL_ABSENT_{library[1]}"
    declarations = "".join(_declarations(library[1], code))
    return f"#ifndef {guard}\n#define {guard}\n{include_line(BASE)}{declarations}#endif\n"


def _declarations(library: str, code: str) -> Iterator[str]:
    names = re.findall(rf"\b(?:{library}[A-Z]|{library.upper()}[A-Z]*_)\w*", code)
    status = library + _STATUSES.get(library, "Status_t")
    for number, name in enumerate(dict.fromkeys([status, *names]), 1):
        is_declared = rf"\b{_NO_TYPE}\w+[ \t>*&]*[ \t*&]{name}\s*(?:[=;,(\[]|\)\s*\{{)|define\s+{name}\b"
        is_used_as_type = not name.isupper() and re.search(rf"\b{name}[ \t*&]+[A-Za-z_]", code)
        if name.endswith("_t") or name == status or is_used_as_type:
            if not re.search(rf"typedef[^;]*\b{name}\s*;|(using|struct|class)\s+{name}\b", code):
                yield f"GPUKERNEL_TYPE({', '.join([name, *_fields(name, code)])})\n"
        elif re.search(is_declared, code):
            continue
        elif not re.search(rf"\b(?:{'|'.join(_spellings(name, code))})\s*\(", code):
            yield f"constexpr int {name} = {0 if name.upper().endswith('SUCCESS') else number};\n"
        elif name.endswith(("String", "Name")):
            yield f'inline const char* {name}(...) {{ return "{library} is not installed"; }}\n'
        else:
            result = "0" if _HARMLESS.search(name) else f'gpukernel_cudart_lacks("{name}")'
            yield f"inline {status} {name}(...) {{ return {result}; }}\n"


def _spellings(name: str, code: str) -> list[str]:
    """Source for both vendors calls their libraries through macros."""
    return [name, *re.findall(rf"(?m)#\s*define\s+(\w+)[ \t]+{name}[ \t]*$", code)]


def _fields(struct: str, code: str) -> list[str]:
    variables = "|".join(re.findall(rf"\b{struct}[\s*&]+(\w+)", code)) or "(?!)"
    used = re.findall(rf"\b(?:{variables})(?:\[[^\]]*\])?(?:\.|->)(\w+)", code)
    return [f"{field} = 0" for field in dict.fromkeys(["value", *used])]
