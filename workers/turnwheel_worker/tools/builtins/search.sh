# Searches text in any encoding, in the sandbox. It fails if a file could not be searched.
# `byte_pattern` is the pattern in Windows-1252. `guessed` is set if that choice of encoding matters.
path=$1 glob=$2 pattern=$3 byte_pattern=$4 guessed=$5
set -o pipefail

# `grep -r` follows a link only as its operand.
real=$(realpath -e -- "./$path") || exit
[ "$real" = "$PWD${path:+/$path}" ] || { echo "Symbolic links are not followed."; exit 1; }

# grep exits with 1 when it finds nothing, which is no failure.
search='grep "$@"; [ $? -le 1 ]'
search() { sh -c "$search" sh "$@"; }
search_listed() { xargs -0r sh -c "$search" sh -nHaP -e "$1" --; }
list() { LC_ALL=C search -rZI --devices=skip --include="$glob" "$@" -- ${path:+"$path"} | sort -z; }

search -P -e "$pattern" </dev/null || exit
failed=0
utf8='[\xC2-\xDF][\x80-\xBF]|[\xE0-\xEF][\x80-\xBF]{2}|[\xF0-\xF4][\x80-\xBF]{3}'
list -l -e '' >/tmp/text || failed=1
list -slP -e "(?:$utf8)(*SKIP)(*FAIL)|[\x80-\xFF]" >/tmp/not-utf8
list -sL -e '' >/tmp/binary

comm -z -23 /tmp/text /tmp/not-utf8 | search_listed "$pattern" || failed=1
if [ -s /tmp/not-utf8 ]; then
  # Such a file may be UTF-8 with a stray byte, so both readings are tried.
  { search_listed "$pattern" </tmp/not-utf8 && LC_ALL=C search_listed "$byte_pattern" </tmp/not-utf8; } |
    LC_ALL=C sort -u -t: -k1,1 -k2,2n -k3 || failed=1
fi
while IFS= read -rd '' file; do
  IFS= LC_ALL=C read -rd '' -n2 mark <"$file"
  if [[ $mark == $'\xFF\xFE' || $mark == $'\xFE\xFF' ]]; then
    iconv -cs -f UTF-16 -t UTF-8 <"$file" | search -nHaP --label="$file" -e "$pattern" || failed=1
  elif [[ $file == "$path" && -s $file ]]; then
    echo "$file is not a text file."
    failed=1
  fi
done </tmp/binary

if [[ -s /tmp/not-utf8 && $guessed ]]; then
  echo "[These files are not UTF-8, and were read as Windows-1252: $(head -zn 20 /tmp/not-utf8 | tr '\0' ' ')]"
fi
exit $failed
