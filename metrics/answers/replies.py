"""What a reply says, once its thinking, control tokens and JSON are taken off."""

import re

from metareason.metrics.answers.notation import with_backslashes

_TAIL = 50_000  # An answer stands near the end, and a reply that loops can be very long.
_THINK = r"(?:seed:)?(?:think|thinking|thought)"
_THINKING_OPENS = (
    rf"<{_THINK}>|\[{_THINK}\]|◁{_THINK}▷|<\|(?:begin_of_thought|start_thinking)\|>"
    r"|<\|channel\|?>(?:analysis|thought)"
)
_THINKING_CLOSES = (
    rf"</{_THINK}>|\[/{_THINK}\]|◁/{_THINK}▷|<\|(?:end_of_thought|end_thinking)\|>"
    r"|<\|channel\|>final|<channel\|>|assistantfinal"
)
# Tokens that end the model's turn, or start the user's. Within one turn, gpt-oss ends each channel with <|end|>.
_END_OF_TURN = re.compile(
    r"<[|｜](?:im_end|eo[tm]_id|endoftext|end[_▁]of[_▁](?:text|sentence|turn)|END_OF_TURN_TOKEN|return|user)[|｜]>"
    r"|<\|end\|>(?!\s*+<\|(?:start\|>assistant|channel))|<(?:end_of_turn|turn\||(?:seed:)?eos)>|</s>"
    r"|(?:<\|(?:start|im_start|start_header_id)\|>|<start_of_turn>)user|\[INST\]"
)
_STRUCK_OUT = re.compile(r"(?<=.)<s>([^<\n]{0,200})</s>", re.DOTALL)  # HTML, whose closing tag ends no turn.
_CONTROL_TOKEN = re.compile(
    r"(?:<\|(?:start|im_start|start_header_id)\|>|<start_of_turn>)(?:assistant|model)"
    r"|<[|｜][\w▁]{3,40}[|｜]>|<(?:s|bos|pad)>|\[/INST\]"
)
# Some prompts ask for the working in these tags, so what they hold is passed over only if more follows.
_END_OF_WORKING = re.compile(r"(?i)</(?:reasoning|analysis|scratchpad|reflection)>")
_JSON_VALUE = (
    r"""(?:")(?:\\.|[^"\\]){0,5000}+"|'[^']{0,500}+'|\[(?:[^\[\]]|\[[^\[\]]{0,500}\]){0,500}+\]|[-+.\w]{1,100}"""
)
_LATER_FIELDS = rf"""(?:\s*+,\s*+["'](?!final)\w+["']\s*+:\s*+(?:{_JSON_VALUE}))*+"""
_JSON_ANSWERS = [
    re.compile(rf"""(?i)["'](?:final[_ ]?)?{key}["']\s*+:\s*+({_JSON_VALUE}){_LATER_FIELDS}""")
    for key in ("answer", "result")
]
_JSON_ESCAPE = re.compile(r'\\(?:(["\\/])|u([0-9a-cA-CeEfF][0-9a-fA-F]{3})|n(?!(?:e|eq|u|ot|mid)\b))')


def strip_thinking(text: str) -> str:
    """The model's own turn, without control tokens or thinking.

    Thinking goes even if it is never closed, or if the prompt opened it.
    """
    text = _END_OF_TURN.split(_STRUCK_OUT.sub(r"\n\1\n", text), maxsplit=1)[0]
    text = re.sub(rf"(?is)(?:{_THINKING_OPENS}).*?(?:{_THINKING_CLOSES}|\Z)", "", text)
    text = re.split(rf"(?i){_THINKING_CLOSES}", text)[-1]
    text = text.replace("<|begin_of_box|>", r"\boxed{").replace("<|end_of_box|>", "}")
    return _CONTROL_TOKEN.sub("\n", text).strip()


def _as_statement(field: re.Match[str]) -> str:
    """A JSON answer as a line of text. A JSON parser would fail on the LaTeX that models leave unescaped."""
    value = field[1]
    if value.startswith("["):
        value = value if "[" in value[1:] else value[1:-1]
        value = " ".join(value.replace('"', "").split())
    value = value[1:-1] if value[0] in "\"'" else value
    if not re.search(r"(?<!\\)\\(?:begin|frac|sqrt)", value):
        value = _JSON_ESCAPE.sub(lambda escape: escape[1] or (chr(int(escape[2], 16)) if escape[2] else " "), value)
    return f"\nAnswer: {value}\n"


def said_in(reply: str) -> str:
    """The end of a reply, as plain text and LaTeX."""
    text = strip_thinking(with_backslashes(reply))[-_TAIL:]
    if re.search(r"\d", after_working := _END_OF_WORKING.split(text)[-1]):
        text = after_working
    if field := next((field for field in _JSON_ANSWERS if field.search(text)), None):
        text = field.sub(_as_statement, text)
    return re.sub(
        r"(?i)\\(?:text|math)\w{0,6}\{([^{}]{0,40}\banswer(?: is)?:? *|answer: [^{}]{0,40})\}", r"\1", text
    ).strip()
