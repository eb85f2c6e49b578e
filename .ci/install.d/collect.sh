# Targets for `wperf collect`: sshd, sudo, the shells and utilities of small boards and of Android.
apt_install openssh-server openssh-client sudo iproute2 busybox mksh

# adbd is only in Debian's backports. It gives a shell to anyone, so it is unpacked, never installed,
# and toybox with it, which would otherwise be on everyone's PATH.
unpack_android_tools() (
    local work mirror keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    work=$(mktemp -d "$WPERF_TOOLS/android.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    mirror=$(awk '/^URIs:/ { print $2; exit }' /etc/apt/sources.list.d/debian.sources)
    mkdir -p lists/partial cache/archives/partial parts
    touch status
    printf "deb [signed-by=$keyring] $mirror %s main\n" bookworm bookworm-backports >sources.list
    local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::State::status=$work/status"
        -o "Dir::Cache=$work/cache" -o "Dir::Etc::SourceList=$work/sources.list"
        -o "Dir::Etc::SourceParts=$work/parts" -o APT::Sandbox::User=root)
    "${apt[@]}" update
    "${apt[@]}" -t bookworm-backports download adbd adb android-libbase android-libboringssl \
        android-libcutils android-liblog android-libziparchive libprotobuf32 libusb-1.0-0 toybox
    for package in *.deb; do dpkg -x "$package" root; done
    mv root "$WPERF_TOOLS/android"
)
if [[ ! -d $WPERF_TOOLS/android ]] && grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
    unpack_android_tools
fi
