"""The searcher and its trials, under the jobs of `scripted.py`."""

import subprocess
import sys

import pytest

from tests.examples import ROOT


def check(name):
    command = [sys.executable, "-c", f"from tests.backends import scripted; scripted.{name}()"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.servers
def test_no_job_reaches_the_disk_or_is_stopped_by_rays_own_faults_and_ray_starts_again_in_a_thread():
    check("check_on_ray")


@pytest.mark.slow
def test_failed_starts_idle_actors_collectives_and_blame():
    check("check_on_mocks")
