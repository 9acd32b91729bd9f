# The files are already built and laid out, in the folder that the macro "tree" names.
%global __os_install_post %{nil}
%global _build_id_links none

Name: trimtab
Version: %{release_version}
Release: 1
Summary: Holds a service's latency target on the least CPU, memory and bandwidth
License: (Apache-2.0 OR MIT) AND LGPL-2.1-or-later AND MPL-2.0
AutoReqProv: no

%description
trimtab times requests at the socket with eBPF, and steers each service's
cgroup. It writes nothing until a service is set to be enforced.

%install
cp -a "%{tree}/." "%{buildroot}"

%post -f %{scripts}/postinst

%preun -f %{scripts}/prerm

%postun -f %{scripts}/postrm

%files
%dir /etc/trimtab
%dir /etc/trimtab/conf.d
%config(noreplace) /etc/trimtab/trimtab.toml
/usr/bin/trimtab
/usr/lib/systemd/system/trimtab.service
/usr/share/bash-completion/completions/trimtab
/usr/share/fish/vendor_completions.d/trimtab.fish
/usr/share/zsh/site-functions/_trimtab
/usr/share/trimtab
%doc /usr/share/doc/trimtab
%doc /usr/share/man/man1/*
