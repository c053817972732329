"""What is true of any machine of each system, and how commands are written for it. All pure."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping

from ..base import quoting
from ..model.findings import Fix
from ..model.machine import Machine, NetworkTool, System

_AS_ADMINISTRATOR = "in a PowerShell that runs as administrator"
_IF_CABLED = "If a cable joins the machines there, give this end its address"
_ADDRESSING: dict[NetworkTool | None, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "netplan": (
        (
            "netplan set --origin-hint 60-cable ethernets.{name}.addresses=[{address}]",
            "netplan set --origin-hint 60-cable ethernets.{name}.optional=true",
            "netplan apply",
        ),
        ("rm /etc/netplan/60-cable.yaml", "netplan apply"),
    ),
    "NetworkManager": (
        (
            "nmcli connection add type ethernet con-name cable-{name} ifname {name} ipv4.method "
            "manual ipv4.addresses {address} connection.autoconnect-priority 10",
            "nmcli connection up cable-{name}",
        ),
        ("nmcli connection delete cable-{name}",),
    ),
    None: (
        ("ip address add {address} dev {name}", "ip link set dev {name} up"),
        ("ip address del {address} dev {name}",),
    ),
}
"""The commands, and those that undo them."""


class Traits(ABC):
    title: str
    script: str
    """The launch script that a checkup runs."""
    shell_suffix: str
    shell_encoding: str
    sh_keeps_returns: bool
    """Its sh takes the first half of a Windows line end as a part of the line."""
    has_nccl: bool
    runs_model_servers: bool
    has_wsl: bool
    has_rsync: bool
    """The builds for Windows spell paths in a way of their own."""
    has_containers: bool
    gloo_transport: str
    gloo_port_share: float
    """Gloo's ports lie in this part of the ephemeral range, from its lower end."""
    script_sets_gloo_address: bool
    """Where an adapter's name cannot select the right address, the launch script does."""
    gloo_takes_any_name: bool
    """Torch on Windows reads an adapter's name in the ANSI code page, and gloo needs UTF-8."""
    adapter_names_are_translated: bool
    firewall_names_programs: bool
    hides_closed_ports: bool
    """A port on which nothing listens gives no answer, exactly as a blocked one."""

    @abstractmethod
    def quote(self, text: str) -> str:
        """One word for the shell: sh on Linux, and PowerShell on Windows."""

    @abstractmethod
    def command(self, program: str, *arguments: str) -> str:
        """A line for that shell."""

    @abstractmethod
    def assignment(self, name: str, value: str | None) -> str:
        """A line that sets a variable. None clears it."""

    @abstractmethod
    def set_mtu(self, machine: Machine, adapter: str, address: str, mtu: int) -> str: ...

    @abstractmethod
    def give_addresses(self, machine: Machine, addresses: Mapping[str, str]) -> Fix:
        """For each adapter, an address with its prefix."""

    @abstractmethod
    def make_gloo_use(
        self, machine: Machine, adapter: str, address: str, *, takes_name: bool
    ) -> Fix:
        """For an address that GLOO_SOCKET_IFNAME cannot select."""


class _Linux(Traits):
    title, script, shell_suffix, shell_encoding = "Linux", "launch.sh", "sh", "utf-8"
    runs_model_servers = True
    sh_keeps_returns = True
    has_nccl, has_wsl, has_rsync, has_containers = True, False, True, True
    gloo_transport = "TCP"
    gloo_port_share = 0.5  # It binds with SO_REUSEADDR, for which Linux takes the lower half.
    script_sets_gloo_address, gloo_takes_any_name, adapter_names_are_translated = False, True, False
    firewall_names_programs, hides_closed_ports = False, False

    def quote(self, text: str) -> str:
        return quoting.sh(text)

    def command(self, program: str, *arguments: str) -> str:
        return " ".join(map(quoting.sh, (program, *arguments)))

    def assignment(self, name: str, value: str | None) -> str:
        name = quoting.variable_name(name)
        return f"unset {name}" if value is None else f"export {name}={quoting.sh(value)}"

    def set_mtu(self, machine: Machine, adapter: str, address: str, mtu: int) -> str:
        return f"{'sudo ' if machine.sudo else ''}ip link set dev {quoting.sh(adapter)} mtu {mtu}"

    def give_addresses(self, machine: Machine, addresses: Mapping[str, str]) -> Fix:
        def lines(*templates: str) -> tuple[str, ...]:
            filled = (
                self.command(
                    *["sudo"] * machine.sudo, *(w.format(name=name, address=address) for w in words)
                )
                for words in map(str.split, templates)
                for name, address in addresses.items()
            )
            return tuple(dict.fromkeys(filled))

        do, undo = _ADDRESSING[machine.network_tool]
        advice = f"{_IF_CABLED} with {machine.network_tool}, and test again."
        if not machine.network_tool:
            kept = (
                f"With {tool}: {'; '.join(lines(*_ADDRESSING[tool][0]))}."
                for tool in _ADDRESSING
                if tool
            )
            advice = f"{_IF_CABLED} and test again. These last until a reboot. {' '.join(kept)}"
        return Fix(advice, lines(*do), lines(*undo))

    def make_gloo_use(
        self, machine: Machine, adapter: str, address: str, *, takes_name: bool
    ) -> Fix:
        if not machine.name.replace("-", "").replace(".", "").isalnum():
            return Fix(f"Make {address} the first address of {machine.label}'s host name.")

        def edit_hosts(script: str) -> str:
            """In place, because a container's /etc/hosts cannot be replaced."""
            write = f"{'sudo ' if machine.sudo else ''}tee /etc/hosts >/dev/null"
            return f"""hosts=$(sed {script} /etc/hosts) && printf '%s\\n' "$hosts" | {write}"""

        first = quoting.sh(f"1i {address} {machine.name} # unhang")
        return Fix(
            "Make the host name resolve to that address, and leave GLOO_SOCKET_IFNAME unset.",
            (edit_hosts(f"-e 's/^127.0.1.1/#unhang &/' -e {first}"),),
            (edit_hosts("-e 's/^#unhang //' -e '/ # unhang$/d'"),),
        )


class _Windows(Traits):
    title = "Windows"
    script = "launch.cmd"  # No execution policy can forbid it.
    shell_suffix, shell_encoding = "ps1", "utf-8-sig"  # Windows PowerShell needs the BOM.
    runs_model_servers = False
    sh_keeps_returns = False
    has_nccl, has_wsl, has_rsync, has_containers = False, True, False, False
    gloo_transport, gloo_port_share = "UV", 1.0
    script_sets_gloo_address, gloo_takes_any_name, adapter_names_are_translated = True, False, True
    firewall_names_programs, hides_closed_ports = True, True

    def quote(self, text: str) -> str:
        return quoting.powershell(text)

    def command(self, program: str, *arguments: str) -> str:
        plain = re.compile(r"-{1,2}[A-Za-z][a-z-]*|[a-z][a-z0-9=.]*").fullmatch
        words = (word if plain(word) else quoting.powershell(word) for word in arguments)
        return " ".join([program if plain(program) else f"& {self.quote(program)}", *words])

    def assignment(self, name: str, value: str | None) -> str:
        text = "$null" if value is None else quoting.powershell(value)
        return f"$env:{quoting.variable_name(name)} = {text}"

    def set_mtu(self, machine: Machine, adapter: str, address: str, mtu: int) -> str:
        return (
            f"Set-NetIPInterface -InterfaceAlias {self.quote(adapter)} -NlMtuBytes {mtu} "
            f"-AddressFamily IPv{6 if ':' in address else 4} -PolicyStore ActiveStore"
        )

    def give_addresses(self, machine: Machine, addresses: Mapping[str, str]) -> Fix:
        commands, undo = [], []
        for adapter, address in addresses.items():
            alias, (ip, _, prefix) = (
                f"-InterfaceAlias {self.quote(adapter)}",
                address.partition("/"),
            )
            commands.append(f"New-NetIPAddress {alias} -IPAddress {ip} -PrefixLength {prefix}")
            undo.append(f"Remove-NetIPAddress {alias} -IPAddress {ip} -Confirm:$false")
            undo.append(f"Set-NetIPInterface {alias} -Dhcp Enabled")
        return Fix(f"{_IF_CABLED} {_AS_ADMINISTRATOR}, and test again.", (*commands,), (*undo,))

    def make_gloo_use(
        self, machine: Machine, adapter: str, address: str, *, takes_name: bool
    ) -> Fix:
        name = self.quote(adapter)
        if not takes_name:
            return Fix(
                f"Give the adapter a plain name, {_AS_ADMINISTRATOR}.",
                (f"Rename-NetAdapter -Name {name} -NewName 'Training'",),
                (f"Rename-NetAdapter -Name 'Training' -NewName {name}",),
            )
        return Fix(
            f"Gloo prefers IPv6. Turn IPv6 off on this adapter, {_AS_ADMINISTRATOR}.",
            (f"Disable-NetAdapterBinding -Name {name} -ComponentID ms_tcpip6",),
            (f"Enable-NetAdapterBinding -Name {name} -ComponentID ms_tcpip6",),
        )


TRAITS: dict[System, Traits] = {"linux": _Linux(), "windows": _Windows()}


def assignment(name: str, value: str | None, system: System) -> str:
    return TRAITS[system].assignment(name, value)
