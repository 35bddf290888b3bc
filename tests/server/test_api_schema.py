import os
import subprocess
import sys
from pathlib import Path

from server_client import answered
from support import run_of

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_nothing(engine, server, pytestconfig):
    server.export(*answered(1))
    run_of("a", range(3))
    # Boundary values find what the routes let through. Random ones also find what PostgreSQL refuses to store.
    phases = "coverage" if engine == "sqlite" else "coverage,fuzzing"
    options = ["--checks", CHECKS, "--seed", "1", "--max-examples", "15", "--phases", phases, "--no-color"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/v1/openapi.json", *options]
    command += ["--generation-database", "none"]
    # Hypothesis keeps its Unicode tables there, which take seconds to build.
    variables = os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": str(pytestconfig.rootpath / ".hypothesis")}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-5000:]
