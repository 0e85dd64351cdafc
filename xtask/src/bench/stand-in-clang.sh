#!/bin/sh
# A compiler that takes no time: it copies ready images from beside itself. Questions go to the real one.
here=${0%/*} previous= before_that=
for word; do
    case $word in
        '-###' | --print-supported-cpus) exec "$here/clang++" "$@" ;;
        --offload-arch=*) target=${word#*=} ;;
        *.hip) source=$word ;;
    esac
    [ "$before_that" = -dependency-file ] && depfile=$word
    [ "$previous" = -o ] && output=$word
    before_that=$previous previous=$word
done
if [ -n "$depfile" ]; then
    printf 'x: %s\n' "$source" >"$depfile"
    printf '%s\n' "$source" >"$output"
    printf '#include <...> search starts here:\nEnd of search list.\n' >&2
else
    # What follows an ELF file's last section is ignored, and makes each image different.
    cat "$here/$target.hsaco" "$source" >"$output"
fi
