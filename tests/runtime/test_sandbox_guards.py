"""What a program cannot do. Every target is a file, listener or process that the test creates."""

import ast
import contextlib
import os
import signal
import site
import socket
import subprocess
import sys
import textwrap
import time
import venv
from pathlib import Path

import pytest

from metareason.runtime import run_python
from metareason.runtime.sandbox import confinement

pytestmark = pytest.mark.skipif("landlock+seccomp" not in confinement(), reason="needs Landlock and seccomp")

# Makes the given system calls fail in this process and its children, as they do on a kernel that lacks them.
OLD_KERNEL = """
import ctypes, os, struct
from metareason.runtime.sandbox import libc, seccomp as s
SECCOMP = s._SECCOMP[s._MACHINES.index(os.uname().machine)]
LANDLOCK = 444
def lack(*numbers):
    code = s._op(s._LOAD, 0) + b"".join(s._when(n, s._op(s._RETURN, 0x50000 | 38)) for n in numbers) + s._ALLOW
    held = ctypes.create_string_buffer(code)
    libc.prctl(libc.PR_SET_NO_NEW_PRIVS, 1)
    libc.syscall(SECCOMP, 1, 0, struct.pack("HP", len(code) // 8, ctypes.addressof(held)))
"""


@pytest.fixture
def secret(tmp_path):
    file = tmp_path / "private.py"
    file.write_text("key = 'hunter2'")
    return file


def script(folder, code, prelude=""):
    """The command for a user's script, which has no `__main__` guard."""
    file = folder / "script.py"
    imports = "from metareason.runtime.sandbox import can_run_code, confinement, run_python\n"
    file.write_text(prelude + imports + textwrap.dedent(code))
    return [sys.executable, str(file)]


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    "action",
    [
        "open(path).read()",
        "os.listdir(os.path.dirname(path))",
        "np.loadtxt(path)",
        "open(path, 'a')",
        "open(path + '.new', 'w')",
        "os.open(path, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(path, 0)",
        "os.remove(path)",
        "os.rename(path, path + '.new')",
        "os.link(path, path + '.new')",
        "os.symlink(path, path + '.new')",
        "os.mkdir(path + '.new')",
        "os.chmod(path, 0o777)",
        "os.utime(path, (0, 0))",
        "os.fork()",
        "os.execv(sys.executable, [sys.executable, '-V'])",
        "subprocess.run([sys.executable, '-V'])",
        "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
    ],
)
def test_denied(secret, action):
    before = secret.stat()
    result = run_python(f"import os, resource, subprocess, sys\npath = {str(secret)!r}\n{action}")
    assert result.error.startswith("PermissionError") and result.stdout == ""
    assert list(secret.parent.iterdir()) == [secret] and secret.stat() == before


def test_no_network():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_python(f"import socket\nsocket.socket().connect({listener.getsockname()!r})")
        assert result.error.startswith("PermissionError")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_another_process_is_out_of_reach():
    command = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as other:
        for action in (f"os.kill({other.pid}, 9)", f"open('/proc/{other.pid}/environ').read()"):
            assert run_python(f"import os\n{action}").error.startswith("PermissionError")
    assert other.returncode == 0


def test_a_project_that_holds_the_virtual_environment_stays_private(tmp_path, secret):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    (packages / "outer.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    (packages / "installed.py").write_text("value = 5")
    code = f"""
        import os, socket
        socket.setdefaulttimeout(0.001)
        os.dup2(os.open({str(secret)!r}, os.O_RDONLY), 50)
        print(run_python("import installed; installed.value, sp.sqrt(4)").stdout, end="")
        print(run_python("import os; dict(os.environ)").stdout, end="")
        for code in ["open({str(secret)!r})", "import private", "import os; os.read(50, 99)"]:
            print(run_python(code).error.split(":")[0])
    """
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path), "API_KEY": "hunter2"}
    done = run([tmp_path / "bin/python", script(tmp_path, code)[1]], cwd=tmp_path, env=environment)
    assert done.stdout.splitlines() == ["(5, 2)", "{}", "PermissionError", "ModuleNotFoundError", "OSError"]
    assert done.stderr == ""


def test_without_landlock_no_file_opens_yet_imports_work(tmp_path, secret):
    programs = [
        "import calendar, heapq, numpy.polynomial, sympy.combinatorics as c; c.SymmetricGroup(4).order()",
        f"open({str(secret)!r})",
        f"import sys; sys.path.append({str(tmp_path)!r}); import private",
        f"import calendar as c; c.__loader__.get_data(math.__file__ + '/..' * 30 + {str(secret)!r})",
    ]
    code = f"""
        lack(LANDLOCK)
        print(confinement())
        for result in map(run_python, {programs!r}):
            print(result.stdout.strip() or result.error.split(":")[0])
    """
    lines = run(script(tmp_path, code, OLD_KERNEL)).stdout.splitlines()
    assert lines == ["rlimits+seccomp+no-open", "24", *["PermissionError"] * 3]


def test_without_confinement_code_runs_only_by_choice(tmp_path):
    code = """
        lack(LANDLOCK, SECCOMP)
        os.environ.pop("METAREASON_UNCONFINED", None)
        calls = []
        refused = run_python("mark()", tools={"mark": lambda: calls.append(1)})
        before = [can_run_code(), can_run_code(), calls, refused.stdout, "METAREASON_UNCONFINED=1" in refused.error]
        os.environ["METAREASON_UNCONFINED"] = "1"
        chosen = run_python("6 * 7")
        print((before, [can_run_code(), chosen.stdout, chosen.confinement, confinement()]))
    """
    done = run(script(tmp_path, code, OLD_KERNEL))
    before, after = ast.literal_eval(done.stdout)
    assert before == [False, False, [], "", True]
    assert after == [True, "42\n", "unconfined (rlimits only)", "unconfined (rlimits only)"]
    (notice,) = done.stderr.splitlines()
    assert "METAREASON_UNCONFINED=1" in notice


def test_a_worker_that_fails_to_confine_itself_runs_nothing(tmp_path):
    code = """
        os.environ.pop("METAREASON_UNCONFINED", None)
        assert can_run_code()
        lack(SECCOMP)
        result = run_python("print('ran')")
        print((result.stdout, result.confinement, "METAREASON_UNCONFINED=1" in result.error))
    """
    done = run(script(tmp_path, code, OLD_KERNEL))
    assert ast.literal_eval(done.stdout) == ("", "unconfined (rlimits+landlock only)", True)


def test_confine_leaves_pipes_and_imports(tmp_path, secret):
    code = f"""
        from metareason.runtime.sandbox.confine import confine
        print(*confine(200))
        import decimal, mpmath
        print(input(), mpmath.sqrt(4), decimal.Decimal(1) / 4)
        for action in (lambda: open({str(secret)!r}), lambda: bytes(300 << 20)):
            try:
                action()
            except (PermissionError, MemoryError) as error:
                print(type(error).__name__)
    """
    lines = run(script(tmp_path, code), input="hello\n").stdout.splitlines()
    assert lines == ["rlimits landlock seccomp", "hello 2.0 0.25", "PermissionError", "MemoryError"]


def alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def assert_all_end(pids):
    deadline = time.monotonic() + 60
    while any(map(alive, pids)):
        assert time.monotonic() < deadline, "a process was left behind"
        time.sleep(0.05)


@pytest.mark.parametrize("ending", ["exit", "os._exit", "interrupt", "kill", "kill with a fork"])
def test_no_process_outlives_the_host(tmp_path, ending):
    code = f"""
        import os, signal, sys, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        started = threading.Event()
        def report(*pids):
            if {ending!r} == "kill with a fork" and not os.fork():
                os._exit(len(os.read(0, 1)))
            print(*pids, flush=True)
            started.set()
        call = "import os, time\\nreport(os.getpid(), os.getppid())\\ntime.sleep(600)", 600, {{"report": report}}
        if "exit" not in {ending!r}:
            run_python(*call)
        threading.Thread(target=run_python, args=call, daemon=True).start()
        started.wait()
        input()
        {ending if "exit" in ending else "exit"}(0)
    """
    with subprocess.Popen(script(tmp_path, code), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as host:
        pids = [int(pid) for pid in host.stdout.readline().split()]
        assert len(pids) == 2 and all(map(alive, pids))
        if "exit" in ending:
            host.stdin.write(b"\n")
        else:
            host.send_signal(signal.SIGINT if ending == "interrupt" else signal.SIGKILL)
        assert_all_end(pids)


def test_a_timed_out_program_is_gone_on_return():
    pids = []
    result = run_python("import os\nreport(os.getpid())\nwhile True: pass", 1, {"report": pids.append})
    assert result.error.startswith("TimeoutError") and not any(map(alive, pids))


def test_a_killed_server_takes_its_programs_along_and_is_replaced():
    def kill(server, program):
        os.kill(server, signal.SIGKILL)
        assert_all_end([server, program])

    result = run_python("import os\nkill(os.getppid(), os.getpid())", tools={"kill": kill})
    assert result.error == "The program ended before it had finished."
    assert run_python("1 + 1").stdout == "2\n"
