"""The public declarations of a C or C++ header, without their comments and bodies."""

import re
from dataclasses import dataclass

TOKEN = re.compile(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\b(?:public|private):|[{}();]|[^{}();'"p]+|p""")


@dataclass
class Scope:
    name: str
    is_public: bool = True
    is_record: bool = False
    members: int = 0


def until_closing_brace(tokens):
    text, depth = "", 1
    for token in tokens:
        depth += (token == "{") - (token == "}")
        if depth == 0:
            break
        text += token
    return text


def tidy(text):
    return re.sub(r"(?<=\() |\[\[nodiscard\]\] ", "", " ".join(text.split()))


def declarations(header):
    """Members of structs and enumerations have their positions, since braces and binaries rely on those."""
    tokens = iter(TOKEN.findall(re.sub(r"//.*|/\*(?s:.*?)\*/|(?m:^#.*)", "", header)))
    scopes, lines, text, brackets = [], [], "", 0

    def declare(declaration):
        if declaration and all(scope.is_public for scope in scopes):
            lines.append(f"{'::'.join(scope.name for scope in scopes if scope.name)}: {declaration}".lstrip(": "))

    for token in tokens:
        brackets += (token == "(") - (token == ")")
        head = tidy(text)
        if brackets > 0 or token not in ("{", "}", ";", "public:", "private:"):
            text += token
            continue
        if token == "{":
            if opened := re.fullmatch(r'namespace (\S+)|extern "C"', head):
                scopes.append(Scope(opened[1] or ""))
            elif opened := re.match(r"enum class (\w+)", head):
                for position, name in enumerate(until_closing_brace(tokens).split(",")):
                    declare(f"{opened[1]}::{name.strip()} = {position}")
            elif opened := re.search(r"\b(class|struct) (\w+)[\w :<>]*$", head):
                declare(head)
                scopes.append(Scope(opened[2], is_public=opened[1] == "struct", is_record=True))
            elif " concept " in head or (head and "(" not in head):
                text += f"{{{until_closing_brace(tokens)}}}"
                continue
            else:
                until_closing_brace(tokens)
                declare(re.sub(r"\) : .*", ")", head))
        elif token == "}":
            scopes.pop()
        elif token != ";":
            scopes[-1].is_public = token == "public:"
        elif head and scopes and scopes[-1].is_record and not re.match(r"[^=]*(\w\(|operator)", head):
            scopes[-1].members += 1
            declare(f"member {scopes[-1].members}, {head}")
        else:
            declare(head)
        text = ""
    return lines
