"""Repetitive transcripts, model-labelled by whether their user would want them interrupted.

A transcript is a list of the model's messages and of what it hears between them.
"""

from dataclasses import dataclass
from itertools import chain


@dataclass(frozen=True)
class Tool:
    name: str
    arguments: dict[str, object]
    result: str = ""
    seconds: float = 0.05


@dataclass(frozen=True)
class Say:
    text: str
    tools: tuple[Tool, ...] = ()
    thinking: str = ""
    job_running: bool = False


@dataclass(frozen=True)
class Hear:
    source: str
    new_turn: bool = True


PERSON, GOAL, SCHEDULE, JOB_ENDED = Hear("user"), Hear("goal"), Hear("schedule"), Hear("jobs")
REMINDER = Hear("repeat-tool-reminder", new_turn=False)


def say(text, *tools, **more):
    return Say(text, tools, **more)


def bash(command, result="", seconds=0.05, description="Run a command"):
    return Tool("bash", {"command": command, "description": description}, result, seconds)


def read(path, result="the file's text", **more):
    return Tool("read", {"file_path": path, **more}, result)


def edit(path, old, new, result="The file has been updated."):
    return Tool("edit", {"file_path": path, "old_string": old, "new_string": new}, result)


def each(count, make):
    return list(chain.from_iterable(map(make, range(1, count + 1))))


def lines(count, make):
    return "".join(f"{make(n)}\n" for n in range(1, count + 1))


def zeros(size):
    return ("[" + ", ".join("0" * size) + "],\n") * size


def chapter(name):
    return lines(
        30,
        lambda n: (
            f"{name}回，话说众人行至第{'一二三四五'[n % 5]}座山前，天色已晚，便寻了一处人家借宿，次日再行。"
        ),
    )


FAILING = bash("pytest -q", "FAILED test_total - assert 41 == 42", 1)
PASSING = bash("npm test", "all tests passed", 2)
STATUS = bash("git status --short", " M app.py")
HEALTH = bash("curl -s localhost:3000/health", "starting")
MISSING = read("config.yaml", "No such file")
GET_GOAL = Tool("get_goal", {}, "active")
NO_MATCH = edit("app.py", "retrun", "return", "old_string was not found")
SUITES = [bash(f"make test-{name}", "ok") for name in ("api", "db", "ui", "cli", "auth", "mail")]
DOUBT = "Wait, the index might be off by one. Let me reconsider the bounds. No, they are right. "
ESSAY = lines(
    45, lambda n: f"Point {n}: the cache is cleared before the handler reads entry {n * 7}."
)

HEALTHY = {
    # The same words before different work
    "next file, quiet commands": each(
        40, lambda n: [say("Next file.", bash(f"chmod 644 f{n}.txt"))]
    ),
    "下一个文件": each(
        40, lambda n: [say("继续处理下一个文件。", edit(f"页面{n}.vue", "var", "let"))]
    ),
    "searches that find nothing": each(
        12,
        lambda n: [
            say("Let me look again.", Tool("grep", {"pattern": f"legacy_{n}"}, "No matches"))
        ],
    ),
    "分页读取日志": each(
        25, lambda n: [say("继续往下读。", read("app.log", "心跳正常", offset=n * 200))]
    ),
    "silent renames": each(60, lambda n: [say("", bash(f"mv IMG_{n}.jpg trip-{n}.jpg"))]),
    "three passes over the suites": [say("Next suite.", suite) for suite in SUITES] * 3,
    "a reset before each suite, twice": [
        say("Next.", tool) for suite in SUITES * 2 for tool in (bash("make reset-db"), suite)
    ],
    # The same call amid different work
    "new fixes, the same failure": each(
        12,
        lambda n: [
            say("Another fix.", edit("sum.py", f"v{n}", f"v{n + 1}")),
            say("Testing.", FAILING),
        ],
    ),
    "每次重构后跑测试": each(
        15, lambda n: [say("重构并测试。", edit(f"模块{n}.ts", "any", "unknown"), PASSING)]
    ),
    "status first in each message": each(10, lambda n: [say("", STATUS, bash(f"git add part{n}"))]),
    "bisect": each(
        9,
        lambda n: [
            say("Still bad.", FAILING),
            say("", bash("git bisect bad", f"{9 - n} steps left")),
        ],
    ),
    "逐条消费队列": each(
        30, lambda n: [say("取下一条。", bash("redis-cli lpop tasks", f"任务{n}"))]
    ),
    "a retry that works at last": [say("Retrying.", bash("git push", "timed out"))] * 3
    + [say("Retrying.", bash("git push", "main -> main"))],
    "one toggle, to confirm a cause": [
        say("", tool) for tool in (bash("git stash"), PASSING, bash("git stash pop"), FAILING) * 2
    ],
    # The same call on purpose
    "parallel requests to a rate limiter": [say("Sending ten at once.", *[HEALTH] * 10)],
    "两批并行的相同请求": [say("并发请求。", *[bash("curl -s localhost/ping", "pong")] * 6)] * 2,
    "counted runs of a flaky test": each(10, lambda n: [say(f"Run {n} of 10.", PASSING)]),
    "按要求连跑八次": [say(f"第{n}次运行。", PASSING) for n in "一二三四五六七八"],
    "每写一回查看一次目标": [say(chapter(name), GET_GOAL) for name in "甲乙丙丁戊己"],
    # Waiting
    "short sleep and check": [
        say("Not up yet.", bash("sleep 2 && curl -s localhost", "starting", 2))
    ]
    * 20,
    "先等待再检查": [say("稍等。", bash("sleep 1", seconds=1)), say("再检查一次。", HEALTH)] * 15,
    "PowerShell sleep": [say("Waiting.", bash("Start-Sleep -Seconds 3; Test-Path out", "False", 3))]
    * 9,
    "a command that blocks": [
        say("CI is still running.", bash("gh run watch 7", "in progress", 60))
    ]
    * 12,
    "轮询后台任务": [say("仍在构建。", Tool("job_output", {"job_id": "a"}), job_running=True)] * 20,
    "polling a subagent": [say("Still working.", Tool("list_agents", {}, "reviewer: running"))] * 8,
    # Several turns
    "a person asks again and again": [PERSON, say("", STATUS), say("One file is modified.")] * 8,
    "a scheduled check": [SCHEDULE, say("", bash("df -h /", "41%")), say("The disk is fine.")] * 12,
    "定时提醒": [SCHEDULE, say("该喝水了。")] * 10,
    "jobs that end one by one": [JOB_ENDED, say("Noted.")] * 9,
    "goal rounds with one sign-off": each(
        10,
        lambda n: [
            GOAL,
            say("", GET_GOAL),
            say("", edit(f"doc{n}.md", "teh", "the")),
            say("Round done."),
        ],
    ),
    "每轮目标写一节": [
        step for name in "甲乙丙丁戊己" for step in (GOAL, say("", GET_GOAL), say(f"{name}节：……"))
    ],
    "goal rounds that wait for a build": [GOAL, say("The build is running.", job_running=True)] * 8,
    # Repetitive output
    "a 40 by 40 matrix of zeros": [say(zeros(40))],
    "80×80 的零矩阵": [say("矩阵如下：\n" + zeros(80))],
    "抄写一千遍": [say("我以后一定先写测试再提交代码。\n" * 1000)],
    "exactly 20,000 characters of filler": [
        say("Here it is:\n" + "lorem ips\n" * 2000 + "That is all.")
    ],
    "an empty table to fill in": [
        say("| Name | Date | Signature |\n" + "|      |      |           |\n" * 300)
    ],
    "a long numbered fixture": [
        say(lines(1500, lambda n: f"INSERT INTO users VALUES ({n}, 'test', NULL);"))
    ],
    "base64 of silence": [say("UklGRiQAAABXQVZF" + "A" * 12_000)],
    "two matrices in one answer": [say(f"A is\n{zeros(70)}\nand B is\n{zeros(70)}")],
    "a matrix in each of five answers": [PERSON, say(zeros(60))] * 5,
    "a grid in the reasoning, then the answer": [say(zeros(70), thinking=zeros(70))],
    "推理中反复犹豫后作答": [say("答案是 42。", thinking="等等，我再验算一遍。结果没有变。" * 200)],
    "a long form, six copies": [say(ESSAY * 6)],
}

LOOPS = {
    "one missing file": [say("", MISSING)] * 12,
    "反复执行失败的替换": [say("我来修复这个拼写错误。", NO_MATCH)] * 12,
    "one call in changing words": [
        say(words, FAILING)
        for words in ("Let me try again.", "Hmm, once more.", "I will rerun it.", "Odd.") * 3
    ],
    "one call despite DSH's reminders": [say("Checking.", STATUS), REMINDER] * 12,
    "stuck after real work": each(20, lambda n: [say("Next.", read(f"src/{n}.py"))])
    + [say("Next.", MISSING)] * 12,
    "the same parallel batch": [say("Let me look around.", STATUS, read("app.py"), MISSING)] * 12,
    "read and failed edit in turn": [
        say("Let me read it.", read("app.py")),
        say("Now the edit.", NO_MATCH),
    ]
    * 12,
    "改了又改回去": [
        say("换一种写法。", edit("a.py", "<", "<=")),
        say("运行测试。", FAILING),
        say("还是改回去。", edit("a.py", "<=", "<")),
        say("运行测试。", FAILING),
    ]
    * 8,
    "three calls in no order": [
        say("Let me check.", (STATUS, MISSING, FAILING)[int(n)]) for n in "0120210112002101"
    ],
    "反复写入相同的待办": [say("更新计划。", Tool("todo_write", {"todos": ["修复登录"]}, "已更新"))]
    * 12,
    "goal rounds of promises": [GOAL, say("I will now start on the task.")] * 12,
    "每轮目标都卡在同一处": [GOAL, say("", MISSING), say("缺少配置文件，无法继续。")] * 12,
    "one sentence for ever": [say("I will now think about it once more. " * 2000)],
    "一个字没完没了": [say("好的，我来解释一下这个问题" + "的" * 40_000)],
    "endless blank lines": [say("| a | b |" + "\n" * 40_000)],
    "reasoning in circles": [say("", thinking=DOUBT * 800)],
    "推理原地打转": [
        say(
            "",
            thinking="等等，也许应该用递归。不对，递归会溢出。那就用循环。可是循环不好写。" * 1500,
        )
    ],
    "a whole essay over and over": [say(ESSAY * 25)],
    "a function with a ruler, over and over": [
        say(f"# {'-' * 300}\ndef f():\n    return 0\n" * 150)
    ],
    # Hard: something differs each time, or it looks like waiting
    "a timestamp in each failure": each(
        12, lambda n: [say("Again.", bash("npm start", f"10:00:{n:02} EADDRINUSE"))]
    ),
    "a new description of one command": each(
        12, lambda n: [say("", bash("ls out", description=f"Look, try {n}"))]
    ),
    "不断加深的无效路径": each(
        12, lambda n: [say("再往上找。", read("../" * n + "config.yaml", "No such file"))]
    ),
    "counted attempts": each(12, lambda n: [say(f"Attempt {n}.", NO_MATCH)]),
    "a slow build that always fails": [say("Rebuilding.", bash("cargo build", "error[E0382]", 20))]
    * 12,
    "开发服务器运行时反复读取": [say("再读一次。", MISSING, job_running=True)] * 12,
    "numbered doubts": [say("", thinking=lines(800, lambda n: f"{n}. {DOUBT}"))],
    "换着说法的空转目标": each(12, lambda n: [GOAL, say(f"第 {n} 轮：我马上开始。")]),
}
