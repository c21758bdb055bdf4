"""A saved model's components in subjects that it was not fitted on.

python pipelines/new_subject.py results/group/*_model.safetensors study applied \
    --participant-label 31
"""

from pathlib import Path

from command_line import DEFAULTS, Options, run

from neuromvica import apply_model


def main(
    model: Path,
    bids_dir: Path,
    output_dir: Path,
    *,
    new_subjects: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """Write the subjects' maps and time courses, and say how well each follows the model.

    Parameters
    ----------
    new_subjects
        Take every subject to be a new person, even if the model has the label.
    """
    result = apply_model(
        model, bids_dir, output_dir, new_subjects=new_subjects, **options.arguments()
    )
    print(result.tables["subjects"].round(3).to_string(index=False))
    print(f"The model with these subjects in it: {result.group_files['model']}")


if __name__ == "__main__":
    run(main)
