"""Abuses a real tree, then checks that Coppice kept its promises. See docs/contributing/chaos.md."""

import argparse
import functools
import pickle
import random
import signal
import sys
import traceback
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
sys.path += [str(TOP / "tests"), str(TOP / "tests/e2e")]

import checks
import sandbox
from run import Run

# Each has a tree of its own, and its share of the time. An upgrade would hide a leak, and a crash
# excuses some losses.
ACTS = {"steady": 0.5, "upgrades": 0.25, "crashes": 0.25}


def parse_options():
    parser = argparse.ArgumentParser(prog="tests/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--act", choices=ACTS, help="play only this one, for all of the time")
    parser.add_argument("--save", type=argparse.FileType("wb"), help="pickle the evidence here")
    return parser.parse_args()


def play(options, act, seconds, place):
    run = Run(place, act, options.seed, seconds)
    try:
        evidence = run.play()
        print(*evidence.summary(), sep="\n")
        if options.save:
            with options.save:
                pickle.dump(evidence, options.save)
        findings = [f"{check}: {finding}" for check, finding in checks.judge(evidence)]
    except Exception:
        findings = [traceback.format_exc(), *run.evidence.mishaps]
    except KeyboardInterrupt:
        findings = ["Interrupted."]
    run.halt()
    if findings:
        findings.append(f"Its output, faults and logs are in {run.keep_files()}")
    findings += run.close()
    again = f"make chaos CHAOS_ARGS='--act {act} --seed {options.seed} --seconds {seconds:g}'"
    print(*findings, f"FAILED: {again}" if findings else "Every check passed.", sep="\n")
    return 1 if findings else 0


def main():
    options = parse_options()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for act, share in ({options.act: 1} if options.act else ACTS).items():
        seconds = options.seconds * share
        print(f"Act {act}: seed {options.seed}, {seconds:g} s.")
        if code := sandbox.enter(seconds, functools.partial(play, options, act, seconds)):
            return code
    return 0


sys.exit(main())
