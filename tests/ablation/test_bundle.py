"""The frozen source."""

import hashlib
import subprocess
import tarfile
from pathlib import Path

import pytest
from ablation_support import create_shell_repository, load_artifact
from support import Repository


def test_bundle_alone_rebuilds_frozen_source(ablatable_campaign, split_result, tmp_path):
    run_directory = Path(split_result["run_dir"])
    manifest = load_artifact(split_result, "bundle/inventory.json")
    frozen_digest = load_artifact(split_result, "ablation-input.json")["frozen_source"]

    def compute_digest(repository):
        config_path = run_directory / "frozen-config.json"
        return repository.run_json("snapshot", "--root", repository.path, "--config", config_path)["digest"]

    ablatable_campaign.run_git("clone", "-q", ".", str(tmp_path / "clone"))
    clone = Repository(tmp_path / "clone")
    clone.run_git("checkout", "-q", "--detach", manifest["head"])
    clone.run_git("apply", "--cached", str(run_directory / "bundle/index.patch"))
    clone.run_git("apply", str(run_directory / "bundle/worktree.patch"))
    assert clone.run_git("ls-files", "-s") == ablatable_campaign.run_git("ls-files", "-s")
    assert compute_digest(clone) != frozen_digest  # the patches lose line endings and untracked files

    with tarfile.open(run_directory / "bundle/source.tar") as archive:
        archive.extractall(clone.path, filter="tar")
    assert compute_digest(clone) == compute_digest(ablatable_campaign) == frozen_digest
    assert manifest["files"]["gone.txt"] == "absent"
    assert not (clone.path / ".env").exists()


@pytest.mark.slow
def test_private_content_reaches_neither_evidence_nor_repository(tmp_path):
    repository = create_shell_repository(tmp_path / "repo", source="a=50\nb=30\nc=20\nd=1\n")
    for direction in ("clean", "smudge"):
        repository.run_git("config", f"filter.crypt.{direction}", "tr A-Za-z N-ZA-Mn-za-m")
    repository.commit_files({".gitattributes": "vault.yml filter=crypt\nsrc/cost.sh filter=crypt\n", "app.env": "\n"})
    repository.commit_files({"vault.yml": "PLAINTEXT\n", "src/cost.sh": "# PLAINTEXT\na=50\nb=30\nc=20\nd=1\n"})
    credentials = {path: f"PLAINTEXT {path}\n" for path in ("app.env", "src/.env", "src/id_rsa", "src/token")}
    repository.write_files(credentials | {"vault.yml": "PLAINTEXT edited\n", "staged.pem": "STAGED\n"})
    (repository.path / "src/token").chmod(0o600)
    repository.run_git("add", "staged.pem")
    repository.start_campaign("--guard", "sh check.sh", metric="sh bench.sh", targets=["src", "src/cost.sh"])
    for old, new in (("a=50", "a=40"), ("b=30", "b=29"), ("c=20", "c=5")):
        repository.run_trial({"src/cost.sh": repository.read_file("src/cost.sh").replace(old, new)}, new)
    repository.run_json("finish")

    result = repository.run_ablation("--prune", "--max-loss", 10, "--split")

    evidence = b"".join(path.read_bytes() for path in Path(result["run_dir"]).rglob("*") if path.is_file())
    hashes = [hashlib.sha256(content.encode()).hexdigest() for content in credentials.values()]
    assert [text for text in ("PLAINTEXT", "STAGED", *hashes) if text.encode() in evidence] == []
    object_query = ["git", "cat-file", "--batch-all-objects", "--batch"]
    assert b"PLAINTEXT" not in subprocess.check_output(object_query, cwd=repository.path)
    repository.run_git("fsck", "--full", "--strict")
    branches = [record["branch"] for record in (result["pruned"], *result["split"])]
    assert (result["pruned"]["removed"], len(branches)) == (["trial-2"], 3)
    for index, branch in enumerate(branches):
        repository.run_git("clone", "-q", "--no-local", "--branch", branch, ".", str(tmp_path / f"clone-{index}"))
    assert "n=40\no=30\np=5\n" in (tmp_path / "clone-0/src/cost.sh").read_text()  # a clone has no filter
