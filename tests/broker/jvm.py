"""Apache Kafka itself, from its Maven jars, as one process on loopback."""

import os
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from tests.waiting import free_ports, listens, wait_for

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "carousel-stream"
JARS = CACHE / f"kafka-{sha256(POM.read_bytes()).hexdigest()[:12]}"


def available():
    return bool(shutil.which("java") and (JARS.exists() or shutil.which("mvn")))


def fetch_jars():
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "kafka.lock"):
        if not JARS.exists():
            partial = JARS.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            fetch = ["mvn", "-q", "-B", "-f", POM, *goal, f"-DoutputDirectory={partial}"]
            options = f"{os.environ.get('MAVEN_OPTS', '')} -XX:TieredStopAtLevel=1"
            subprocess.run(fetch, env=os.environ | {"MAVEN_OPTS": options}, check=True)
            partial.rename(JARS)


def java(main, *arguments):
    """The command that runs one of Kafka's classes; the jars are fetched the first time."""
    fetch_jars()
    options = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *options, quiet, "-cp", f"{JARS}/*", main, *map(str, arguments)]


class JvmBroker:
    """`address` takes anyone; `sasl_address` takes SASL/PLAIN with `USER` and `PASSWORD`.

    It is a cluster of its own, unless `controllers` has the ports of all nodes of one.
    """

    USER, PASSWORD = "carousel", "only-for-tests"

    def __init__(self, folder, node=1, controllers=None, **properties):
        self.folder = Path(folder)
        self.port, sasl, controller = free_ports(3)
        quorum = {"controller.quorum.bootstrap.servers": f"127.0.0.1:{controller}"}
        if controllers:
            controller = controllers[node - 1]
            voters = (f"{n}@127.0.0.1:{port}" for n, port in enumerate(controllers, 1))
            quorum = {"controller.quorum.voters": ",".join(voters)}
        self.node = node
        self.address, self.sasl_address = f"127.0.0.1:{self.port}", f"127.0.0.1:{sasl}"
        self.process = None
        listeners = f"PLAINTEXT://{self.address},SASL_PLAINTEXT://{self.sasl_address}"
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            **quorum,
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
                f'{login} user_{self.USER}="{self.PASSWORD}";'
            ),
            "log.dirs": self.folder / "data",
            "log.index.size.max.bytes": 1 << 20,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
        } | properties
        self.config = self.folder / "server.properties"
        self.config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        cluster = ["--standalone"] * (not controllers) + [
            "-t",
            "Y2Fyb3VzZWwtc3RyZWFtIQ",
            "-c",
            self.config,
        ]
        storage = java("kafka.tools.StorageTool", "format", *cluster)
        done = subprocess.run(storage, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def start(self, wait=True):
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            command = java("kafka.Kafka", self.config)
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        if wait:
            self.wait_until_up()

    def wait_until_up(self):
        def up():
            assert self.process.poll() is None, (self.folder / "broker.log").read_text()
            return listens(self.port)

        wait_for(up, "the broker to listen", timeout=180)

    def stop(self):
        """Shut down as in a rolling restart, handing the partitions over first."""
        self.process.terminate()
        self.process.wait(180)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
