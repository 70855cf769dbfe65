from benchmarks.harness import run_script
from benchmarks.report.pages import main

run_script(main)
