"""The scripts of jobs/ on a real SLURM. It has no authentication, so it gets a private network that leads nowhere."""

import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from cluster import LONG, Job, assert_same_draws, children, in_private_network, wait_until

SCRIPTS = ["srun", "mpirun", "openmp"]


def write_configuration(folder):
    host = socket.gethostname().partition(".")[0]
    settings = {
        "ClusterName": "private",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=64",
        "PartitionName": "all Nodes=ALL Default=YES",
        "AuthType": "auth/none",
        "CredType": "cred/none",
        "AuthInfo": "cred_expire=5",  # how long a requeued job waits
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "ProctrackType": "proctrack/linuxproc",
        "MailProg": shutil.which("true"),
        "TmpFS": folder,  # or two of these clusters would share the PMIx folder of job 1
    }
    for key in ("StateSaveLocation", "SlurmdSpoolDir", "SlurmctldPidFile", "SlurmdPidFile"):
        settings[key] = folder / key
    path = folder / "slurm.conf"
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


class Slurm:
    def __init__(self, model, scratch):
        self.model = model
        self.environment = model.mcmc.environment | {"SLURM_CONF": str(write_configuration(scratch))}
        self.environment["PATH"] = f"{model.mcmc.build}:{self.environment['PATH']}"
        del self.environment["OMPI_MCA_odls_base_sigkill_timeout"]  # so that mpirun allows its usual second
        # MPICH names its shared memory after the job, and every one of these clusters has a job 1.
        daemons = "mount -t tmpfs none /dev/shm; slurmctld -D & slurmd -D & wait"
        self.daemons = Job(in_private_network("sh", "-c", daemons), model.folder, self.environment)
        model.jobs.append(self.daemons)  # ending it ends every process in its namespace
        self.inside = wait_until(lambda: children(self.daemons.process.pid))[0]
        wait_until(lambda: self.call("sinfo", "-h", "-o", "%t", check=False) == "idle", seconds=60, pause=0.2)

    def call(self, *command, check=True, **environment):
        done = subprocess.run(
            ["nsenter", "--net", "--target", str(self.inside), *map(str, command)],
            cwd=self.model.folder,
            env=self.environment | environment,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit(self, script, *arguments, options=(), seconds_a_call=0):
        path = self.model.mcmc.root / "jobs" / f"{script}.sbatch"
        command = ["sbatch", "--parsable", "--ntasks=2", *options, path, *arguments]
        return self.call(*command, PACED_SECONDS=str(seconds_a_call))

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.call("scontrol", "show", "job", job)).group(1)

    def wait_for_all(self):
        wait_until(lambda: not self.call("squeue", "-h"), seconds=300, pause=0.3)

    def ending(self, job):
        return [self.field(job, name) for name in ("JobState", "ExitCode", "Restarts")]

    def logs(self):
        return "\n".join(f"== {log.name}\n{log.read_text()}" for log in sorted(self.model.folder.glob("mcmc-*.out")))


@pytest.fixture
def slurm(model, reference):
    missing = [tool for tool in ("slurmctld", "slurmd", "sbatch", "nsenter") if not shutil.which(tool)]
    if missing:
        pytest.skip(f"{', '.join(missing)} is not installed")
    # SLURM keeps sockets there, whose paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        slurm = Slurm(model, Path(scratch))
        yield slurm
        slurm.daemons.kill()


def test_warned_jobs_requeue_and_finish_with_the_same_bits(slurm, model, reference):
    pace = 2 * 5 / reference.calls
    jobs = {}
    for script in SCRIPTS:
        jobs[script] = slurm.submit(script, "run.ini", "-o", f"{script}.h5", seconds_a_call=pace)
    for name in ("first", "second"):
        shutil.copy(model.config, model.folder / f"{name}.ini")
    array = slurm.submit("array", "first.ini", "second.ini", options=["--array=1-2"], seconds_a_call=pace)
    jobs["second"] = f"{array}_2"  # the task that shares its number with the array
    broken = [slurm.submit(script, "missing.ini") for script in ("srun", "mpirun")]

    unwarned = dict(jobs)

    def warn_those_that_sample():
        for name in [name for name in unwarned if (model.folder / f"{name}.h5").exists()]:
            slurm.call("scancel", "--signal=USR1", *(["--batch"] if name == "mpirun" else []), unwarned.pop(name))
        return not unwarned

    wait_until(warn_those_that_sample)
    slurm.wait_for_all()
    for name, job in jobs.items():
        assert slurm.ending(job) == ["COMPLETED", "0:0", "1"], f"{name}\n{slurm.logs()}"
    assert slurm.ending(f"{array}_1") == ["COMPLETED", "0:0", "0"], slurm.logs()
    for name in (*jobs, "first"):
        assert_same_draws(model.folder / f"{name}.h5", reference.path)
    for job in broken:
        assert slurm.ending(job) == ["FAILED", "2:0", "0"], slurm.logs()


def test_a_job_with_a_stuck_call_requeues(slurm, model, reference):
    slurm.environment["PACED_STUCK"] = "1"
    jobs = {script: slurm.submit(script, "run.ini", "-o", f"{script}.h5") for script in ("srun", "mpirun")}
    for script, job in jobs.items():
        wait_until((model.folder / f"stuck-{job}").exists)
        slurm.call("scancel", "--signal=USR1", *(["--batch"] if script == "mpirun" else []), job)
    slurm.wait_for_all()
    assert slurm.logs().count("rank 1 abandons a call") == len(jobs), slurm.logs()
    for script, job in jobs.items():
        assert slurm.ending(job) == ["COMPLETED", "0:0", "1"], slurm.logs()
        assert_same_draws(model.folder / f"{script}.h5", reference.path)


def test_a_job_with_overwrite_keeps_its_work_through_three_requeues(slurm, model, reference):
    model.run(settings={"run.seed": 6})
    model.counter.write_bytes(bytes(8))
    job = slurm.submit("srun", "run.ini", "--overwrite", seconds_a_call=2 * 8 / reference.calls)
    for attempt in range(1, 4):
        wait_until(lambda n=attempt: len(re.findall("^(Starting|Continuing) ", slurm.logs(), re.M)) == n, pause=0.05)
        goal = model.calls + reference.calls // 10
        wait_until(lambda goal=goal: model.calls >= goal)
        slurm.call("scancel", "--signal=USR1", job)
    slurm.wait_for_all()
    assert slurm.ending(job) == ["COMPLETED", "0:0", "3"] and slurm.logs().count("Continuing") == 3, slurm.logs()
    assert_same_draws(model.output, reference.path)


def test_a_cancelled_job_commits_and_stays_cancelled(slurm, model, reference):
    pace = 2 * 60 / reference.calls
    jobs = {name: slurm.submit(name, "run.ini", "-o", f"{name}.h5", seconds_a_call=pace) for name in SCRIPTS[:2]}
    wait_until(lambda: all((model.folder / f"{name}.h5").exists() for name in jobs))
    slurm.call("scancel", *jobs.values())
    slurm.wait_for_all()
    for name, job in jobs.items():
        assert (slurm.field(job, "JobState"), slurm.field(job, "Restarts")) == ("CANCELLED", "0"), slurm.logs()
        assert model.mcmc.json("status", f"{name}.h5")["state"] == "stopped", f"{name}\n{slurm.logs()}"
        model.run("-o", f"{name}.h5")
        assert_same_draws(model.folder / f"{name}.h5", reference.path)


@pytest.mark.skipif(not LONG, reason="takes minutes; set MCMC_LONG=1")
def test_jobs_outlast_a_real_time_limit(slurm, model, reference):
    """With SLURM's own timed warning, and with none, when the program must find the limit by itself."""
    pace = 2 * 60 / reference.calls
    jobs = {}
    for script in SCRIPTS[:2]:
        for name, options in [
            (f"{script}_warned", ["--time=2"]),
            (f"{script}_unwarned", ["--time=1", "--signal=CONT@1"]),
        ]:
            jobs[name] = slurm.submit(script, "run.ini", "-o", f"{name}.h5", options=options, seconds_a_call=pace)
    slurm.wait_for_all()
    for name, job in jobs.items():
        state, code, restarts = slurm.ending(job)
        assert (state, code) == ("COMPLETED", "0:0") and int(restarts) >= 1, f"{name}\n{slurm.logs()}"
        assert_same_draws(model.folder / f"{name}.h5", reference.path)
    assert "USR1" in slurm.logs() and "time is up" in slurm.logs()
