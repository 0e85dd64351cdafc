# The developer's machine, with a clone of the tool, and a stand-in for GitHub.
chmod -R u+w run 2>/dev/null || true
rm -rf run
mkdir -p run/bin "$HOME" kept/tool
test -e kept/clients || /opt/micromamba/micromamba create --quiet --yes --channel conda-forge --prefix /srv/kept/clients uv git-lfs
git config --global user.name Developer
git config --global user.email developer@example.org
git config --global init.defaultBranch main
git config --global protocol.file.allow always

git init --quiet kept/tool
git -C kept/tool fetch --quiet /opt/tool.bundle HEAD
git -C kept/tool checkout --quiet --force -B main FETCH_HEAD

git init --quiet --bare run/app.git
git -C run/app.git config uploadpack.allowAnySHA1InWant true
cat > run/bin/gh <<'END'
#!/bin/bash
case "$1 $2" in
  "release view") test -d "/srv/run/release-$3" ;;
  "release create") test "$4" = --draft && mkdir "/srv/run/release-$3" ;;
  "release upload") cp "${@:4:$#-4}" "/srv/run/release-$3/" ;;
  *) exit 2 ;;
esac
END
chmod +x run/bin/gh
