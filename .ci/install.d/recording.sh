# `script` gives the recording tests a terminal, and `objcopy` gives them symbols with odd names.
apt_install bsdutils binutils mount util-linux
