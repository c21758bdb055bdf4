#!/usr/bin/env bash
# Clean each subject in its own Slurm array job, then fit the group in a job that waits for them.
#
#   pipelines/slurm_array.sh BIDS_DIR OUTPUT_DIR WORK_DIR [OPTIONS OF neuromvica]
#
# All nodes must see the three folders. SUBJECTS="01 02" chooses subjects, and Slurm's own
# variables, such as SBATCH_ACCOUNT and SBATCH_PARTITION, choose where the jobs run.
set -euo pipefail

participant_resources=(--cpus-per-task=2 --mem=8G --time=00:30:00)
group_resources=(--cpus-per-task=8 --mem=16G --time=04:00:00)

# Slurm runs this same file for each job, so that the arguments arrive as they were typed.
if [[ ${1:-} == --job ]]; then
    level=$2 bids=$4 output=$5 work=$6
    read -ra subjects <<< "$3"
    shift 6
    if [[ $level == participant ]]; then subjects=("${subjects[SLURM_ARRAY_TASK_ID]}"); fi
    exec neuromvica "$bids" "$output" "$level" ${subjects[0]:+--participant-label "${subjects[@]}"} \
        --work-dir "$work" --nprocs "${SLURM_CPUS_PER_TASK:-1}" "$@"
fi

if (($# < 3)); then
    echo "Usage: $0 BIDS_DIR OUTPUT_DIR WORK_DIR [OPTIONS]" >&2
    exit 2
fi
if [[ " ${*:4}" == *" --participant"[-_]label* ]]; then
    echo "Choose subjects with SUBJECTS=\"01 02\" $0 ..., and not --participant-label." >&2
    exit 2
fi
read -ra subjects <<< "${SUBJECTS:-}"
if [[ -z ${SUBJECTS:-} ]]; then
    shopt -s nullglob
    for folder in "$1"/sub-*/; do subjects+=("$(basename "$folder")"); done
fi
if ((${#subjects[@]} == 0)); then
    echo "$1 has no sub-* folder. Pass the root of a BIDS dataset." >&2
    exit 1
fi

array=$(sbatch --parsable --job-name=neuromvica-participant --array="0-$((${#subjects[@]} - 1))" \
    "${participant_resources[@]}" "$0" --job participant "${subjects[*]}" "$@")
# Not afterok: the group level does whatever a failed job left undone, or says what is wrong.
# It leaves out subjects who lack the task, unless they were named.
sbatch --job-name=neuromvica-group --dependency="afterany:${array%%;*}" \
    "${group_resources[@]}" "$0" --job group "${SUBJECTS:-}" "$@"
