import subprocess
import sys


def test_help_does_not_import_botocore():
    script = (
        "import sys; from throttle_doctor.cli.main import main; main(['--help'], standalone_mode=False); "
        "sys.exit('botocore' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert result.returncode == 0
    assert "diagnose" in result.stdout
