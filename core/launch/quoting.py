"""Any text as one word for a shell, or the reason why that shell cannot carry it."""

import re
import shlex

from ..errors import BadInput
from ..machine.model import System

_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_VARIABLE_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")
# PowerShell takes the typographic single quotes for plain ones.
_POWERSHELL_QUOTES = re.compile("['\u2018-\u201b]")
_NOT_FOR_CMD = re.compile('["\x01-\x08\x0a-\x1f]')


def sh(text: str) -> str:
    return shlex.quote(checked(text))


def powershell(text: str) -> str:
    """A string literal."""
    return "'" + _POWERSHELL_QUOTES.sub(r"\g<0>\g<0>", checked(text)) + "'"


def cmd(text: str) -> str:
    """A program or its argument, for a line of a batch file with delayed expansion off."""
    text = checked_for_cmd(text).replace("%", "%%")
    # A program would read a final backslash as escaping the closing quote.
    return '"' + text + "\\" * (len(text) - len(text.rstrip("\\"))) + '"'


def checked_for_cmd(text: str) -> str:
    if found := _NOT_FOR_CMD.search(checked(text)):
        what = "a double quote" if found[0] == '"' else "a line break or control character"
        raise BadInput(f"cmd cannot pass on {text[:80]!r}, because it holds {what}.")
    return text


def dotenv(text: str) -> str:
    """A value that sh and python-dotenv read alike."""
    if not re.search(r"['\\\r\n]|\$\{", text):
        return sh(text)
    if not re.search(r'["\\\r\n$`]', text):
        return f'"{checked(text)}"'
    raise BadInput(f"A .env file cannot hold {text[:80]!r}, because its readers would disagree.")


def assignment(name: str, value: str | None, system: System) -> str:
    """A line that sets a variable, or clears it: PowerShell on Windows, and otherwise sh."""
    if not _VARIABLE_NAME.fullmatch(name):
        raise BadInput(f"{name[:80]!r} is not the name of a variable.")
    if system == "windows":
        return f"$env:{name} = {'$null' if value is None else powershell(value)}"
    return f"unset {name}" if value is None else f"export {name}={sh(value)}"


def checked(text: str) -> str:
    if found := _NOT_TEXT.search(text):
        what = "a NUL character" if found[0] == "\0" else "bytes that are not valid text"
        raise BadInput(f"No shell can pass on {text[:80]!r}, because it holds {what}.")
    return text
