import base64
import hmac

from sgeguard.collect.known_hosts import known_keys


def test_odd_lines_do_not_hide_the_others(tmp_path):
    salt = b"s" * 20
    hashed = "|1|" + "|".join(base64.b64encode(part).decode() for part in (salt, hmac.digest(salt, b"gpu1", "sha1")))
    (tmp_path / "known").write_text(
        "# a comment\nbroken\n|1|bad hash key\n@cert-authority *.lan ssh-ed25519 CA\n@revoked * ssh-rsa OLD\n"
        f"{hashed} ssh-ed25519 HASHED\ngpu*,!gpu2  ssh-rsa   WILD remark\n[gpu1]:2222 ssh-rsa PORT\n"
    )
    files = [str(tmp_path / "missing"), str(tmp_path / "known")]
    assert known_keys(files, "GPU1") == ({"HASHED": "ssh-ed25519", "WILD": "ssh-rsa"}, {"OLD"}, False)
    assert known_keys(files, "gpu2").trusted == {}
    assert known_keys(files, "gpu1", 2222).trusted == {"PORT": "ssh-rsa"}
    assert known_keys(files, "a.lan").by_authority
