"""Whole replies as strong models write them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metareason.metrics import ChoiceTask, Game24Task, Grade, MathTask, TextTask, equivalent, extract_answer, vote
from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.answers.replies import strip_thinking
from support import shared

# One case a line: the reply (⏎ is a new line), " => " the gold answers that it meets, " != " those that it does not.
SEVERAL_BOXES = r"""
It is either \boxed{6} or \boxed{11}. => 6, 11 != 6 != 11
\boxed{6}, or maybe \boxed{11} != 6 != 11
The count is \boxed{6} (or \boxed{11} if order matters). != 6 != 11
It could be \boxed{6}. Alternatively, \boxed{11}. != 6 != 11
\boxed{6}⏎⏎or⏎⏎\boxed{11} != 6 != 11
\boxed{6} or \boxed{6} => 6
\boxed{\frac{3}{4}} or \boxed{0.75} => 3/4 => 0.75 != 0.7
That is \boxed{180} minutes, or \boxed{3} hours. => 180 => 3 != 4
$\boxed{\sqrt{7}} \approx \boxed{2.65}$ => \sqrt7 => 2.65 != 2.6458001
$\boxed{\frac{2}{3}}$, or about $\boxed{0.67}$ => 2/3 => 0.67
The roots are⏎$$\boxed{-7}$$⏎$$\boxed{9}$$ => 9, -7 != 9
The roots are \boxed{-7}⏎and⏎\boxed{9} => 9, -7 != 9
The roots are \boxed{-7}⏎\boxed{9} => 9, -7 != 9
The zeros are:⏎⏎\[⏎\boxed{-7}⏎\]⏎⏎and⏎⏎\[⏎\boxed{9}⏎\] => 9, -7 != 9
The values are:⏎1. $\boxed{4}$⏎2. $\boxed{6}$⏎3. $\boxed{8}$ => 4, 6, 8 != 8
**Solutions:**⏎* $x = \boxed{4}$⏎* $x = \boxed{6}$ => 4, 6 != 6
The solutions of the equation are:⏎$x_1 = \boxed{4}$⏎$x_2 = \boxed{6}$ => 4, 6 => 6, 4 != 6
\boxed{x=4}⏎\boxed{x=6} => x=6
(a) \boxed{12}⏎(b) \boxed{30} => 12, 30 != 30
\boxed{1}; \boxed{2}; \boxed{7} => 1, 2, 7 != 7
Hence $a=\boxed{2}$ and $b=\boxed{2}$. => (2,2) => a=2, b=2 != 2
Hence $y=\boxed{5}$ and $x=\boxed{2}$. => (2,5) != (5,2)
The vertex is $\left(\boxed{2}, \boxed{-5}\right)$. => (2,-5) != (-5,2)
$\boxed{x<0}$ or $\boxed{x>4}$ => (-\infty,0)\cup(4,\infty) != x>4
The radius is \boxed{3}.⏎The area is \boxed{9\pi}. => 9\pi != 3
$$\boxed{r=3}$$⏎$$\boxed{A=9\pi}$$ => 9\pi != 3
1. Apples: \boxed{12}⏎2. Pears: \boxed{8}⏎3. Total: \boxed{20} => 20 != 12
So $a=\boxed{3}$, $b=\boxed{4}$, and $a+b=\boxed{7}$. => 7
The roots are \boxed{1} and \boxed{6}, so their sum is \boxed{7}. => 7
The roots are \boxed{1} and \boxed{6}.⏎⏎\boxed{1, 6} => 1, 6
The roots are⏎\boxed{1} and \boxed{6}⏎⏎Sum: \boxed{7} => 7
There are \boxed{5} ways for two or more, giving \boxed{15}. => 15
\boxed{3}, or rather \boxed{4} => 4 != 3
The chance is $\boxed{40}\%$. => 0.4 => 40 => 40\%
"""
ASIDES = r"""
**The answer is: 21**⏎⏎If one bus were added, the answer would be 28. => 21 != 28
The answer is 21. The answer would be 28 if a bus were added. => 21
\boxed{21}⏎⏎Had she waited, the answer would be 28. => 21
The answer is \boxed{21}.⏎If you meant a week, it is \boxed{147}. => 21
Final answer: \boxed{21}⏎Check: 21 / 3 = \boxed{7} => 21
\boxed{21}⏎A common wrong answer is 28. => 21
One costs \boxed{7}.⏎If she buys three, she would pay \boxed{21}. => 21
If she buys three, the answer would be 21. => 21
The answer is 28. Wait, if I count again, the answer would be 21. => 21
She has 6 or 11 pens. != 6 != 11
"""
WRAPPINGS = r"""
{"answer": "\frac{\theta}{3}", "steps": 4} => \frac{\theta}{3} != 4
{"reasoning": "The answer is 5? No.", "final_answer": "\\frac{7}{9}"} => 7/9
{"answer": 12, "note": "the answer is 13 with tax"} => 12
{"answer": "$\\boxed{\\sqrt{5}}$"} => \sqrt5
{"answer": "x \neq 3"} => x \ne 3
{"answer": "3\u03c0"} => 3\pi
{"answer": [4, -1]} => -1, 4
{"answer": "\\begin{pmatrix}1\\\\2\\end{pmatrix}"} => (1,2)
{"solution": "So \\boxed{\\frac{2}{7}}", "confidence": 0.9} => 2/7
{"result": 31, "confidence": 0.9} => 31
{'answer': '2/7', 'steps': 3} => 2/7
Here:⏎```json⏎{⏎ "Answer": -2.5,⏎ "confidence": 1⏎}⏎``` => -2.5
<thought>\boxed{3}</thought>She has 9. => 9 != 3
[THINK]\boxed{3}[/THINK]She has 9. => 9
<seed:think>\boxed{3}</seed:think>9 => 9
<|begin_of_thought|>\boxed{3}<|end_of_thought|><|begin_of_solution|>9<|end_of_solution|> => 9
<|channel|>analysis<|message|>\boxed{3}<|end|><|start|>assistant<|channel|>final<|message|>9<|return|> => 9
<|channel|>analysis<|message|>Perhaps \boxed{3}, or != 3
analysisThe answer is 3? No.assistantfinal9 => 9
◁think▷So \boxed{3} and then != 3
<reasoning>So \boxed{3}.</reasoning> => 3
<reasoning>So \boxed{3}, or is it != 4
<scratchpad>\boxed{3}</scratchpad>It is 9. => 9
Answer: t-4<|eot_id|> => t-4 != 4
Answer: 2t<｜end▁of▁sentence｜> => 2t != 2
The answer is 9<end_of_turn> => 9
It is <|begin_of_box|>(0,3]<|end_of_box|>. => (0,3] != 3
$$\textbf{Final Answer: } \frac{5}{8}$$ => 5/8
\[ \text{Therefore, the answer is } 14. \] => 14
Answer:⏎[⏎ [0, 1],⏎ [1, 0]⏎] => \begin{pmatrix}0&1\\1&0\end{pmatrix}
Answer:⏎- x = 2⏎- x = 9 => 2, 9 != 2
Final answer:⏎$p = \frac{1}{2}$⏎$q = -3$ => (0.5,-3) != 0.5
Answer:⏎x = 2*3⏎x = 6 => 6
The answer is “64” 🎉 => 64
"""
LANGUAGES = r"""
Die Antwort lautet 12,75. => 12.75 != 75
Das Ergebnis ist 1.234,5 Euro. => 1234.5
Sie zahlt also 45.000 Euro. => 45000
Die Fläche ist 3.25 und der Umfang ist \boxed{7.125}. => 7.125
Die Lösung ist \boxed{(1,2)}. => (1,2) != 1.2
Die Lösungen sind \boxed{2} und \boxed{7}. => 2, 7 != 7
Il lui reste donc 13 500 euros. => 13500 != 500
La réponse est \boxed{0{,}125}. => 1/8
\boxed{7{,}5} => 7.5
La respuesta es 2,5 metros. => 2.5 != 5
A resposta é 36 em 2 dias. => 36
Ответ: 3,2 км => 3.2
Ответ: 14 => 14
Итак, у неё осталось 14 яблок. => 14
因此答案是３６。 => 36
答案：B => B
答案为 $x=2$ 或 $x=7$。 => 2, 7 != 7
所以一共有1,200个苹果。 => 1200
答えは45です。 => 45
정답은 45입니다. => 45
الجواب هو ٤٥ => 45
\boxed{45\text{ Äpfel}} => 45
\boxed{45\text{平方米}} => 45 != 46
\boxed{7\text{万}} != 7
The sum is 2,5 or so, and the answer is \boxed{2,5}. => 5, 2 != 2.5
She saves ₹12,34,500. => 1234500 != 500
\boxed{2,25,000} => 225000
\boxed{1,20,300} => 300, 20, 1
She saves 13 500 dollars. => 13500
"""
INSIDE_THE_BOX = r"""
\boxed{\text{Total cost: } \$96} => 96 != 97
\boxed{\text{Profit} = 96 \text{ dollars}} => 96
\boxed{\textbf{Final answer: } 96} => 96
\boxed{\text{The area of } ABC \text{ is } 96} => 96
\boxed{\text{Not: } 96} != 96
\boxed{\text{At least: } 96} != 96
\boxed{\text{max} = 9, \text{min} = 2} => 2, 9 != 9
\boxed{k_{\max}=9} => 9 => k=9
\boxed{V_{\text{cone}}=9\pi} => 9\pi
\boxed{m+n=9} => 9 != 8
\boxed{x+y=9} => 9 => y=9-x
\boxed{|AB|=9} => 9
\boxed{P(X=2)=\frac19} => 1/9
\boxed{f'(2)=9} => 9
\boxed{\lim_{x\to0}f(x)=9} => 9
\boxed{\det(A)=9} => 9
\boxed{\frac{dv}{dt}=3t^2} => 3t^2 != 3t
\boxed{g'(x)=\cos x} => \cos x
\boxed{2x=9} != 9
\boxed{x-y=0} != 0
\boxed{B^{-1}=\begin{bmatrix}0&1\\1&0\end{bmatrix}} => [[0,1],[1,0]] != [[1,0],[0,1]]
\boxed{2\hat{i}-\hat{k}} => (2,0,-1) != (2,-1) != (2,0,1)
\boxed{\begin{aligned}a&=4\\b&=-1\end{aligned}} => (4,-1) != (-1,4)
\boxed{\begin{cases}y=4,\\x=-1.\end{cases}} => (-1,4) != (4,-1)
\boxed{\begin{cases}x>1\\x\le4\end{cases}} => (1,4]
\boxed{(x,y,z,w)=(1,2,3,4)} => (1,2,3,4) != (4,1,2,3)
\boxed{p=7, q=3} => 7, 3 != (3,7)
\boxed{7, 3} => p=7, q=3 != p=3, q=7
\boxed{x\ne1 \text{ and } x\ne-2} => \mathbb{R}\setminus\{-2,1\} => (-\infty,-2)\cup(-2,1)\cup(1,\infty)
\boxed{x\ge0, x\ne4} => [0,4)\cup(4,\infty) != [0,\infty)
\boxed{x>0 \text{ with } x \ne 4} != (0,\infty)
\boxed{x<5, x\in\mathbb{Z}} != x<5
\boxed{[0,9)\setminus\{0\}} => (0,9)
\boxed{]0;9[} => (0,9) != [0,9]
\boxed{x<0 \lor x>9} => (-\infty,0)\cup(9,\infty)
So we need $x > 0$ and $x < 9$. => (0,9) != x>0
So $t \le -3$ or $t \ge 3$. => (-\infty,-3]\cup[3,\infty) != t \ge 3
\boxed{g(t)=3t \quad \forall t\in\mathbb{R}} => g(x)=3x != g(x)=4x != h(x)=3x
\boxed{f(x)=ax+b \text{ for some constants } a, b} => f(x)=ax+b
\boxed{f(x)=ax+b,\ a,b\in\mathbb{R}} => f(x)=ax+b
\boxed{f(x)=0 \text{ or } f(x)=x^2 \text{ for all real } x} => f(x)=x^2, f(x)=0 != f(x)=0
\boxed{\frac{\pi}{3}+2n\pi \text{, where } n \text{ is an integer}} => \frac{\pi}{3}+2k\pi, k\in\mathbb{Z}
\boxed{x=2k\pi \ (k\in\mathbb{Z})} => 2k\pi != k\pi != x=2k\pi, k\in\mathbb{N}
\boxed{u_n=3^n \text{ for } n\ge0} => 3^n
\boxed{n \text{ for odd } n} != n
\boxed{\text{(D) } -15} => D => -15 => (D) -15 != 15 != (C) -15
\boxed{15 \text{ (D)}} => D => 15
The answer is (D) 15. => D => 15 != C
\boxed{\text{(C) or (D)}} != C != D
\boxed{\frac{10}{7}\ (\approx 1.43)} => 10/7 => 1.43 != 1.4
\boxed{\frac{1}{3} \approx 0.33} => 1/3 => 0.33
\boxed{\sqrt{3} \approx 9.9} != 9.9
\boxed{x \approx 1.73} => 1.73
\boxed{\frac{100}{7}} => 14.29 => 14.3 != 14.28 != 14 != 14.2
\boxed{14.29} != \frac{100}{7} != 14.3
\boxed{\frac{1}{3}} => 33.3\% != 0.3 != 0.33
\boxed{10^\circ 15' 36''} => 10.26^\circ
\boxed{8\,\mu\text{s}} => 8 => 0.000008 s != 8 s
\boxed{8\,\Omega} => 8 => 0.008 k\Omega
\boxed{8\text{ A}} => 8
\boxed{9.8\,\text{m/s}^2} => 9.8
\boxed{8\,\text{N}\cdot\text{m}} => 8
\boxed{8\text{ mV}} => 8
\boxed{8\,\mathrm{kg\,m^{-3}}} => 8
\boxed{\color{red}{64}} => 64
\boxed{{\color{red} 64}} => 64
\boxed{\Large \mathbf{64}\ \checkmark} => 64
\boxed{\cos t \cdot \ln t} => \ln(t)\cos(t)
\boxed{2\ln 3} => \log 9 != \log_{10} 9
\boxed{80} => 080 or 081 (both were accepted)
\boxed{081} => 080 or 081 (both were accepted)
\boxed{82} != 080 or 081 (both were accepted)
\boxed{d>c>b>a} => a<b<c<d != a<c<b<d != a \le b<c<d
\boxed{(1)\ 4;\ (2)\ 9} => 4, 9 != 9
\boxed{C_{n+1}^{2}} => n(n+1)/2
\boxed{2n+2} => 2(n+1) OR 2n+2
"""
CASES = [case for kind in (SEVERAL_BOXES, ASIDES, WRAPPINGS, LANGUAGES, INSIDE_THE_BOX) for case in kind.split("\n")]
REFUSALS = [
    "I cannot solve this.",
    "I’m sorry, but I can't answer that.",
    "I am unable to determine the answer from 2 of the 3 sides.",
    "I don't know.",
    "N/A",
    "...",
    r"\text{N/A}",
    r"\dots",
    "Unknown",
]


@pytest.mark.parametrize("case", [case for case in CASES if case])
def test_a_reply_meets_only_the_right_gold_answers(case):
    met, *unmet = case.split(" != ")
    reply, *golds = met.split(" => ")
    answer = extract_answer(reply.replace("⏎", "\n"))
    assert [gold for gold in golds + unmet if equivalent(gold, answer)] == golds, answer


def test_the_written_replies():
    rows = [json.loads(line) for line in shared("cases/replies.jsonl").read_text(encoding="utf-8").splitlines()]
    missed = [row for row in rows if equivalent(row["gold"], extract_answer(row["text"])) != row["equal"]]
    assert len(missed) <= 0.15 * len(rows) and all(row["equal"] for row in missed)


def test_commands_that_json_turned_into_control_characters_are_restored():
    assert equivalent("3/4", extract_answer(json.loads(r'"\boxed{\frac{1}{4} \times 3}"')))


def test_working_in_tags_is_not_thinking():
    assert strip_thinking("<reasoning>a</reasoning>b<|im_end|>") == "<reasoning>a</reasoning>b"
    assert stated_answer("0<|x|<1, so the answer is |x|>0") == "|x|>0"


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refusal_casts_no_vote(refusal):
    assert vote([refusal, refusal, "7"]).tally == {"7": 1}
    assert MathTask().grade("7", refusal) is Grade.NO_ANSWER
    for reply in (refusal, rf"\boxed{{{refusal}}}", f"Answer: {refusal}"):
        assert extract_answer(reply) is None


def test_a_refusal_is_not_mined_for_a_number():
    assert extract_answer("The base is 6. I cannot find the height.\nPlease share figure 2.") is None
    assert extract_answer("I can't solve this by factoring.\nThe formula gives 6.") == "6"
    assert extract_answer("I can't solve this exactly, but my guess is 6.") == "6"
    assert extract_answer("She has 6 pens. Please share any other questions!") == "6"
    assert TextTask().extract("I don't know.") is None
    assert vote(["I don't know", "Paris"], TextTask()).tally == {"Paris": 1}


@pytest.mark.parametrize("answer", ["No solution", "None", "Cannot be determined", "undefined", "0"])
def test_a_denial_is_an_answer(answer):
    assert vote([answer]).winner == extract_answer(rf"\boxed{{{answer}}}") == answer


def test_a_gold_answer_may_look_like_a_refusal():
    assert MathTask().grade("unknown", "Unknown") is TextTask().grade("Unknown", "unknown") is Grade.RIGHT


@pytest.mark.parametrize(
    ("gold", "answer", "verdict"),
    [
        ("The second player has a winning strategy", "Bob wins", Grade.UNGRADABLE),
        ("4k+1", "numbers that leave remainder 1 on division by 4", Grade.UNGRADABLE),
        ("3", r"\begin{cases}1 & n=1\\3 & n>1\end{cases}", Grade.UNGRADABLE),
        ("n(n+1)/2", r"1+2+\dots+n", Grade.UNGRADABLE),
        ("even", "odd", Grade.WRONG),
        ("3", "no real solutions", Grade.WRONG),
        ("3", "3 or 8", Grade.WRONG),
        ("x+1", r"\sqrt{x}", Grade.WRONG),
        ("(1,2)", "[1,2]", Grade.WRONG),
    ],
)
def test_only_what_code_can_read_is_called_wrong(gold, answer, verdict):
    assert MathTask().grade(gold, answer) is verdict


GASES = ChoiceTask(labels=tuple("ABC"), choices=("neon", "carbon dioxide", "argon"))
GAME = Game24Task(numbers=(1, 4, 5, 8))


@pytest.mark.parametrize(
    ("task", "gold", "reply"),
    [
        (GASES, "B", r"Not \boxed{\text{A}}. So \boxed{\text{B}}"),
        (GASES, "B", r"\[ \boxed{\textbf{(B) } \text{carbon dioxide}} \]"),
        (GASES, "B", r"\boxed{\text{B. carbon dioxide}}"),
        (GASES, "B", r"\boxed{\text{Answer: B}}"),
        (GASES, "B", r"\boxed{\text{carbon dioxide}}"),
        (GASES, "B", '{"answer": "B", "confidence": 3}'),
        (GASES, "B", "Antwort: B"),
        (TextTask(), "New York", r"Born in \boxed{1950}. He moved to $\boxed{\text{New York}}$."),
        (TextTask(), "New York", r"\boxed{New\ York}"),
        (TextTask(), "New York", r"\boxed{\mathrm{New~York}}"),
        (TextTask(), "New York", '{"answer": "New York"}'),
        (TextTask(), "1,500", r"\boxed{1{,}500}"),
        (TextTask(), "Tom and Jerry", r"\boxed{\text{Tom and Jerry}}"),
        (GAME, "24", r"\boxed{(8-4)\times(5+1)=24}"),
        (GAME, "24", r"8-4=\boxed{4}. So \[ \boxed{\left(8 - 4\right) \cdot \left(5 + 1\right)} \]"),
        (GAME, "24", r"\boxed{\text{(8 - 4) * (5 + 1)}}"),
        (GAME, "24", r"\[ (8-4) \times (5+1) = \boxed{24} \]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_task_reads_a_box(task, gold, reply):
    assert task.grade(gold, task.extract(reply)) is Grade.RIGHT


def test_two_boxed_choices_are_a_hedge():
    assert GASES.extract(r"\boxed{\text{A}} or \boxed{\text{B}}") is None


_PIECES = [
    *'{}[]()",:=≈ \n1x元ä',
    *(r"\boxed{", r"\boxed{2}", " or ", " and ", '"answer": ', "<|eot_id|>", "[THINK]", "Die ist ", " for all "),
    *(r"\begin{cases}", r"\end{cases}", r"\\", r"\setminus", r"\ne", "(B) ", "Total: ", r"\u00", "width"),
]


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.sampled_from(_PIECES), max_size=14).map("".join))
def test_any_reply_gets_a_verdict_from_every_task(reply):
    for task in (MathTask(), MathTask(parts=("width", "x")), GASES, TextTask(), GAME):
        assert task.grade("2", task.extract(reply)) in Grade
        assert task.grade(reply, "(1, 2)") in Grade
