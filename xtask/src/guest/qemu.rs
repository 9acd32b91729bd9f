//! One boot of the guest.

use anyhow::{Context, Result, ensure};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_mins(30);
/// With `-no-reboot`, `panic=-1` makes a kernel panic end QEMU. Without `tsc=reliable`, older
/// kernels tell the time by the emulated HPET, which is slow to read.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 panic=-1 mitigations=off tsc=reliable \
                                systemd.log_color=false systemd.show_status=error";

pub struct Guest<'a> {
    pub kernel: &'a Path,
    pub root: &'a Path,
    pub job: &'a Path,
    pub console: &'a Path,
    /// Without it, the guest has no network.
    pub forward: Option<Forward>,
}

/// The one address that leads out of the guest's network, 192.0.2.0/24, to a port on loopback.
#[derive(Clone, Copy)]
pub struct Forward {
    pub address: &'static str,
    pub to_port: u16,
}

impl Guest<'_> {
    /// Relays the tests' output until the guest powers off.
    pub fn run(&self) -> Result<()> {
        let mut qemu = self.command().spawn().context("cannot start QEMU")?;
        let output = qemu.stdout.take().context("QEMU has no output")?;
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || sender.send(relay(output)));
        let relayed = ended
            .recv_timeout(TIME_LIMIT)
            .with_context(|| format!("the guest is still running after {TIME_LIMIT:?}"))
            .and_then(|relayed| relayed.context("cannot relay the tests' output"));
        if relayed.is_err() {
            qemu.kill()?;
        }
        let status = qemu.wait()?;
        relayed?;
        ensure!(status.success(), "QEMU ended with {status}");
        Ok(())
    }

    fn command(&self) -> Command {
        let share = |tag: &str, folder: &Path| {
            format!("local,mount_tag={tag},security_model=none,path={}", escape(folder))
        };
        let network = self.forward.map_or("none".into(), |Forward { address, to_port }| {
            format!(
                "user,model=virtio-net-pci,restrict=on,ipv6=off,net=192.0.2.0/24,\
                 guestfwd=tcp:{address}-cmd:socat - TCP:127.0.0.1:{to_port}"
            )
        });
        // setpriv ends QEMU if this process is killed.
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig=KILL", "qemu-system-x86_64"])
            // Under nested virtualisation KVM can be present and yet hang.
            .args(["-accel", "tcg", "-cpu", "qemu64,+rdrand", "-smp", "2", "-m", "2G"])
            .args(["-nodefaults", "-no-reboot", "-display", "none", "-nic", &network])
            .args(["-append", KERNEL_ARGUMENTS, "-kernel"])
            .arg(self.kernel.join("vmlinuz"))
            .arg("-initrd")
            .arg(self.kernel.join("initramfs"))
            .arg("-drive")
            .arg(format!("if=virtio,format=raw,snapshot=on,file={}", escape(self.root)))
            .args(["-virtfs", &(share("modules", &self.kernel.join("modules")) + ",readonly=on")])
            .args(["-virtfs", &share("job", self.job)])
            .args(["-chardev", &format!("file,id=console,path={}", escape(self.console))])
            .args(["-serial", "chardev:console", "-serial", "stdio"])
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        command
    }
}

/// QEMU's options are separated by commas, and a literal one is doubled.
fn escape(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// Flushes unfinished lines too: one of them names the test that is running.
fn relay(mut output: impl Read) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        let length = output.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        io::stdout().write_all(&buffer[..length])?;
        io::stdout().flush()?;
    }
}
