# Makes the Debian system in the folder $1. Its packages are a few of those in the image `rust:bookworm`.
debootstrap --variant=minbase --include=ca-certificates,g++,git,python3 bookworm "$1"
echo 'user:x:1000:1000::/tmp/home:/bin/bash' >> "$1/etc/passwd"
chown 1000:1000 "$1/srv"
mkdir "$1/opt/micromamba" "$1/opt/rust"
