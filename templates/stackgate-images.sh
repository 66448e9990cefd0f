#!/bin/sh
# Builds each container image of a CDK app into images/ASSET.tar in its cloud assembly, where
# stackgate looks for it. `cdk synth` only stages the sources. It needs jq, and Docker if there are images.
#
#   sh stackgate-images.sh cdk.out
set -eu
assembly=$(cd "$1" && pwd)

# The same sources should give the same image, since another one needs another approval.
export SOURCE_DATE_EPOCH=0

# build ASSET FOLDER OPTION...
build() {
  image=$assembly/images/$1.tar folder=$2
  shift 2
  [ ! -e "$image" ] || return 0
  mkdir -p "$assembly/images"
  # Docker's default builder cannot write an OCI layout, and Lambda refuses an image with attestations.
  docker buildx inspect stackgate >/dev/null 2>&1 ||
    docker buildx create --name stackgate --driver docker-container
  (cd "$folder" && docker buildx build --builder stackgate --provenance=false "$@" \
    --output "type=oci,dest=$image,rewrite-timestamp=true" . </dev/null)
}

# The lines that call `build` for the images in one asset manifest.
calls() {
  jq --raw-output --arg here "$(dirname "$1")" '
    def option($name): select(. != null) | $name, .;
    def each($name): . // {} | to_entries[] | $name, "\(.key)=\(.value)";
    .dockerImages // {} | to_entries[] | .key as $asset | .value.source | select(.directory)
    | ["build", $asset, "\($here)/\(.directory)",
      (.dockerFile | option("--file")), (.dockerBuildTarget | option("--target")),
      (.platform | option("--platform")), (.networkMode | option("--network")),
      (.dockerBuildSsh | option("--ssh")), (select(.cacheDisabled) | "--no-cache"),
      (.dockerBuildArgs | each("--build-arg")), (.dockerBuildContexts | each("--build-context")),
      (.dockerBuildSecrets // {} | to_entries[] | "--secret", "id=\(.key),\(.value)")]
    | @sh' "$1"
}

find "$assembly" -name 'asset.*' -prune -o -name '*.assets.json' -print | while read -r manifest; do
  lines=$(calls "$manifest")
  eval "$lines"
done
