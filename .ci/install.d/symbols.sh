apt_install dwz debuginfod openssl gcc-mingw-w64-x86-64-win32 gcc-aarch64-linux-gnu libc6-dev-arm64-cross

# ARM64 programs and PDBs from Microsoft's compiler.
if [[ ! -d $WPERF_TOOLS/msvc-arm64 ]]; then
    command -v npm >/dev/null || apt_install npm
    unpacked=$(mktemp -d)
    (cd "$unpacked" && tar -xzf "$(npm pack --silent node-pty@1.1.0)" package/prebuilds/win32-arm64)
    mv "$unpacked/package/prebuilds/win32-arm64" "$WPERF_TOOLS/msvc-arm64"
    rm -r "$unpacked"
fi
