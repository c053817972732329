from tests.lab.hosts import plain_torch_trains


def test_plain_torch_trains_on_a_healthy_pair(lab):
    alpha, beta = lab.pair()
    assert plain_torch_trains(alpha, beta, patience=30)
    alpha.assert_nothing_left()


def test_hosts_have_their_own_name_and_adapters(lab):
    alpha, beta, _ = lab.lan("alpha", "beta", "gamma")
    alpha.idle_adapter("docker0", "172.17.0.1/16")
    assert beta.sh("hostname; ls /sys/class/net").split()[0] == "beta"
    assert "docker0" in alpha.sh("ls /sys/class/net")
    assert "docker0" not in beta.sh("ls /sys/class/net")
