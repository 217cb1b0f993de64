"""Keys, admins and backups."""

import os

from mcp_node.cli.command import Cli, Json, Namespace, UsageError, arg, command
from mcp_node.cli.commands.membership import ADDRESS, DEVICE, LEGACY, TIMEOUT
from mcp_node.cli.dialogue import PHRASE, across_restart, converse
from mcp_node.cli.output import clock, fields, say, table, warn

_WHICH = arg("device", metavar="NAME", help="its name, fingerprint or key")
_FILE = arg("file", type=os.path.abspath, metavar="FILE", help="the backup file")
_ADMIN_POWERS = "It can then admit and revoke others, until the recovery phrase ends its key."


def show_key(shown: Json) -> None:
    labels = {
        "device": "device",
        "key": "key",
        "fingerprint": "fingerprint",
        "mesh": "mesh id",
        "mesh_fingerprint": "mesh fingerprint",
    }
    fields((label, shown[name]) for name, label in labels.items() if shown[name])


@command("key show", "Print this device's public key and fingerprint", show=show_key)
def key_show(cli: Cli, args: Namespace) -> Json:
    return cli.call("show_key")


def show_revoked(revoked: Json) -> None:
    # By then its name may be another device's, which the same command would revoke.
    again = f"mesh key revoke {revoked['fingerprint']}"
    say(f"{revoked['name']} is out of the mesh.")
    if revoked["heard"]:
        say(f"These have heard: {', '.join(revoked['heard'])}.")
    if revoked["not_heard"]:
        warn(
            f"These have not heard yet: {', '.join(revoked['not_heard'])}. Each will as soon as it "
            f"reaches a member that has. To check, run `{again}`."
        )
    if revoked["dropped"]:
        warn(f"Also out: {', '.join(revoked['dropped'])}. To keep one, run `{again} --keep NAME`.")
    if revoked["left_out"]:
        warn(
            f"Still out, because it had revoked them: {', '.join(revoked['left_out'])}. "
            f"If a thief did that, run `{again} --keep NAME`."
        )


@command(
    "key revoke",
    "Put a device out of the mesh for good",
    _WHICH,
    *LEGACY,
    example="mesh key revoke old-laptop",
    show=show_revoked,
)
def key_revoke(cli: Cli, args: Namespace) -> Json:
    """Revoking an admin takes the recovery phrase, from a prompt or standard input. It voids all
    that the admin signed, so you choose what stays. --yes does not make that choice.
    """
    return converse(cli, "revoke_key", device=args.device, keep=args.keep, undo=args.undo)


@command(
    "key rotate",
    "Start using a new sealing key",
    show=lambda _: say("New mail is sealed to a new key. Mail on its way still arrives."),
)
def key_rotate(cli: Cli, args: Namespace) -> Json:
    """The node also does this by itself. The device's identity does not change."""
    return cli.call("rotate_key")


@command(
    "key replace",
    "Take a new identity key, and keep the name, agents and mail",
    TIMEOUT,
    *LEGACY,
    show=lambda new: say(f"This device has a new key, with the fingerprint {new['fingerprint']}."),
)
def key_replace(cli: Cli, args: Namespace) -> Json:
    """An admin approves it with `mesh approve`. An admin's own takes the recovery phrase."""
    return across_restart(cli, "replace_key", wait_s=args.timeout, keep=args.keep, undo=args.undo)


@command(
    "key appoint",
    "Make a member an admin, with the recovery phrase",
    _WHICH,
    example="mesh key appoint desktop",
    show=lambda admin: say(f"{admin['name']} is an admin."),
)
def key_appoint(cli: Cli, args: Namespace) -> Json:
    cli.progress(f"This makes {args.device} an admin. {_ADMIN_POWERS}")
    return converse(cli, "appoint_admin", device=args.device)


@command(
    "key recover",
    "Make this device an admin, with the recovery phrase",
    ADDRESS,
    DEVICE,
    show=lambda status: say(f"{status['device']} is an admin of {status['mesh']['name']}."),
)
def key_recover(cli: Cli, args: Namespace) -> Json:
    """It works on a member, on a device that a stolen admin locked out, and on a new device. A new
    one has to reach any one member.
    """
    cli.progress(f"This makes this device an admin. {_ADMIN_POWERS}")
    phrase = cli.secret(PHRASE)
    return cli.call("recover_mesh", phrase=phrase, addresses=args.addresses, device=args.device)


def show_log(log: Json) -> None:
    rows = (
        (
            clock(each["signed_at"]),
            "replace" if each["replaces"] else each["kind"],
            each["name"],
            each["fingerprint"],
            each["by"] + ("" if each["counts"] else " (void)"),
        )
        for each in log["statements"]
    )
    table(("signed", "what", "name", "fingerprint", "by"), rows, empty="Nothing yet.")


@command("key log", "Show who admitted and revoked whom", show=show_log)
def key_log(cli: Cli, args: Namespace) -> Json:
    return cli.call("read_key_log")


@command(
    "backup",
    "Save this device's key and membership under a passphrase",
    _FILE,
    example="mesh backup /media/usb/laptop.meshbackup",
    show=lambda backup: say(f"Saved to {backup['path']}. It holds no mail, grants or invites."),
)
def backup(cli: Cli, args: Namespace) -> Json:
    """The passphrase is read from a prompt or standard input."""
    passphrase = cli.secret("Passphrase")
    if cli.interactive and cli.secret("The same again") != passphrase:
        raise UsageError("The two passphrases differ. Nothing was written.")
    return cli.call("write_backup", path=args.file, passphrase=passphrase)


@command(
    "restore",
    "Become the device in a backup",
    _FILE,
    example="mesh restore /media/usb/laptop.meshbackup",
    show=lambda backup: say(f"Restored {backup['device'] or 'the key'} from {backup['path']}."),
)
def restore(cli: Cli, args: Namespace) -> Json:
    """The rest comes back from the other members. Grants and invites do not."""
    return across_restart(
        cli, "restore_backup", path=args.file, passphrase=cli.secret("Passphrase")
    )
