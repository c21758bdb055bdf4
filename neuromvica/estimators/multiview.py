"""Contrastive multi-view ICA, as an estimator."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neuromvica.core.fit import fit
from neuromvica.core.moments import leave_one_out_isc, paired
from neuromvica.core.settings import RankError, Settings
from neuromvica.errors import DataWarning, FitWarning, InputError, InSampleWarning
from neuromvica.estimators import storage
from neuromvica.estimators.adding import add_view
from neuromvica.estimators.arguments import (
    Options,
    check_choice,
    check_count,
    explaining_memory,
    find_device,
    make_settings,
)
from neuromvica.estimators.findings import fit_warnings
from neuromvica.estimators.jobs import spread
from neuromvica.estimators.maps import group_maps, own_maps, positive_skew_signs, view_maps
from neuromvica.estimators.preparation import prepare
from neuromvica.estimators.recording import Recording, as_components
from neuromvica.estimators.shelving import collect
from neuromvica.progress import stages

if TYPE_CHECKING:
    import pandas as pd

_SEEN = 0.1  # the share of training samples from which a score counts as inflated
_LOST_WARN, _LOST_REFUSE = 0.02, 0.5  # shares of a filter's weight on features that have gone


class MultiViewICA(BaseEstimator):
    """Independent components that several recordings share.

    A view is a (time, features) array, and rows are the same moments in all views. A row of NaN is
    a missing sample, and a column of NaN an absent feature.

    Parameters
    ----------
    n_components
        A number, or ``"auto"`` for as many as are shared on held-out time, which may be none.
    mixing
        ``"auto"`` trains nonlinear encoders, and keeps them if they beat the linear ones on
        held-out time. ``"linear"`` skips that, and ``"nonlinear"`` keeps them regardless.
    pooling
        ``"auto"`` uses a filter common to all views, if they can share a feature space and held-out
        time favours it. ``"none"`` never does.
    reference
        The position or label of a noiseless view. The shared response is then its components, and
        the other views, of any width, only predict them.
    options
        Training settings: see `Options`.
    device
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    random_state
        The same data and seed give the same model.
    verbose
        Whether to show a progress bar on a terminal.

    Attributes
    ----------
    n_components_, mixing_
        The number of components k, and ``"linear"`` or ``"nonlinear"``.
    shared_response_
        (time, k) with unit variance, the most strongly shared component first.
    maps_
        Per view, (k, features) forward patterns in data units per standard deviation of the
        component. For a nonlinear model they are the decoder's mean Jacobian. With a common filter,
        each is drawn towards the group's by as much as it is uncertain, so test with `evaluate`.
        In a large study they are on disk, and each is read when it is asked for.
    group_maps_
        (k, features) the mean of `maps_`, or None if the views share no space.
    diagnostics_
        A DataFrame with one row per component.
    fit_summary_
        JSON values: the penalties, held-out curves and convergence of each stage.
    labels_, layouts_, cleaning_
        The labels, columns and cleaning settings of the training `Views`, or None for plain arrays.
    """

    _fitted: storage.Fitted
    maps_: Sequence[np.ndarray]

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        mixing: Literal["auto", "linear", "nonlinear"] = "auto",
        pooling: Literal["auto", "none"] = "auto",
        reference: int | str | None = None,
        options: Options | None = None,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool = True,
    ) -> None:
        self.n_components = n_components
        self.mixing = mixing
        self.pooling = pooling
        self.reference = reference
        self.options = options
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def diagnostics_(self) -> "pd.DataFrame":
        """One row per component."""
        import pandas as pd

        return pd.DataFrame(self.fit_summary_["diagnostics"]).rename_axis("component")

    def check_params(self) -> Settings:
        """Raise an `InputError` if a parameter is wrong, without waiting for data."""
        check_choice("pooling", self.pooling, ("auto", "none"))
        find_device(self.device)
        return make_settings(self.n_components, self.mixing, self.options, self.random_state)

    def fit(self, views: Any, runs: ArrayLike | None = None) -> Self:
        """Fit `Views`, a list of (time, features) arrays, or a (views, time, features) array.

        `runs` labels each sample's run, so that the end of one is not taken to precede the start of
        the next. `Views` carry their own.
        """
        settings, device = self.check_params(), find_device(self.device)
        pool = self.pooling == "auto" and self.reference is None
        with stages(self.verbose) as progress, explaining_memory():
            inputs, data = prepare(views, runs, settings.n_components, pool, device, progress)
            reference = self.reference
            reference = None if reference is None else inputs.position(reference, "reference")
            shelve = partial(collect, device, data.size)
            try:
                found = fit(data, settings, reference, progress, shelve)
            except RankError as error:
                raise InputError(
                    f"n_components is {self.n_components!r}, but {inputs.name(error.view)} varies "
                    f"in only {error.rank} dimensions. Ask for fewer components, or leave that "
                    "view out."
                ) from None
        maps = view_maps(found.model, inputs)
        group = group_maps(maps, inputs)
        brain = maps[:1] if inputs.timeline.joined else maps
        signs = positive_skew_signs(brain if group is None else [group])
        summary = {"device": device.type, "seed": settings.seed, **found.record}
        coders, turn = found.model.coders, torch.from_numpy(signs).diag()
        model = replace(found.model, coders=shelve(lambda x: coders[x].turned(turn), len(coders)))
        self._adopt(storage.Fitted(model, inputs, found.shared.numpy() * signs, summary))
        for message in fit_warnings(summary, inputs):
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def add_view(
        self,
        array: Any,
        label: str | None = None,
        shared: ArrayLike | Literal["common"] | None = None,
    ) -> Self:
        """Bring in a new view, last. The components, and all of the other views, stay as they are.

        Parameters
        ----------
        array
            (time, features) data, or `Views` of one subject, whose runs are matched by name.
        label
            Its name. `Views` carry their own.
        shared
            The (time, k) shared response at the rows of `array`. By default they are the training
            samples. With ``"common"`` the view gets the group's mean filter, and needs no clock.
        """
        check_is_fitted(self)
        device = find_device(self.device)
        with explaining_memory():
            self._fitted = add_view(self._fitted, array, label, shared, self._recipe(), device)
        model, inputs = self._fitted.model, self._fitted.inputs
        self.maps_ = view_maps(model, inputs, self.maps_)
        self.labels_, self.layouts_ = inputs.labels, inputs.layouts
        self.fit_summary_ = self._fitted.summary
        return self

    def transform(self, views: Any) -> np.ndarray:
        """(views, time, k) each view's own components, with unit variance on the training data."""
        _, outputs, present = self._encode(views)
        return outputs.masked_fill(present == 0, torch.nan).numpy()

    def fit_transform(self, views: Any, runs: ArrayLike | None = None) -> np.ndarray:
        """`fit`, then `transform`."""
        return self.fit(views, runs).transform(views)

    def shared_response(self, views: Any) -> np.ndarray:
        """(time, k) the views' components, averaged by their precision."""
        encoded = self._encode(views)
        return self._fitted.model.fuse(*encoded).numpy()

    def residuals(self, views: Any) -> np.ndarray:
        """(views, time, k) each view's own noise, in standard deviations of the source.

        This is a view's component less the views' average, so it nears the true noise as views are
        added. It presumes additive noise: see the ``residual_`` columns of `diagnostics_`.
        """
        positions, outputs, present = self._encode(views)
        residuals = self._fitted.model.fusion.select(positions).residuals(outputs, present)
        return residuals.masked_fill(present == 0, torch.nan).numpy()

    def inverse_transform(self, shared: ArrayLike) -> list[np.ndarray]:
        """Each view's (time, features) data for (time, k) components, or (views, time, k) ones."""
        check_is_fitted(self)
        coders, means = self._fitted.model.coders, self._fitted.inputs.means
        components = as_components(shared, self.n_components_, len(coders))
        return [
            coder.decode(own).numpy() + mean.astype(np.float32)
            for coder, own, mean in zip(coders, components, means, strict=True)
        ]

    def maps_at(self, component: int, value: float) -> list[np.ndarray]:
        """Per view, one component's (features,) map while it is at `value` standard deviations.

        The other components range over their training values. A linear model's maps do not change.
        """
        check_is_fitted(self)
        component = check_count("component", component, 0, self.n_components_ - 1)
        if not (isinstance(value, int | float | np.number) and np.isfinite(value)):
            raise InputError(f"value is {value!r}. Pass standard deviations, such as -2 or 2.")
        model, inputs, held = self._fitted.model, self._fitted.inputs, (component, float(value))
        views = range(len(model.coders))
        return [own_maps(model, inputs, view, held)[component].copy() for view in views]

    def score(self, views: Any, y: None = None) -> float:
        """The mean correlation of each view's components with the mean of the other views'."""
        _, outputs, present = self._encode(views, warn_if_seen=True)
        scored = paired(present).sum((1, 2)) >= 3
        if not scored.any():
            raise InputError("A score needs two views with at least 3 samples in common.")
        return float(leave_one_out_isc(outputs, present)[scored].mean())

    def save(self, path: str | Path) -> None:
        """Write the model as one safetensors file, which `load_model` reads."""
        check_is_fitted(self)
        params = {
            name: getattr(self, name) for name in ("n_components", "mixing", "pooling", "reference")
        }
        params["options"] = self.options and asdict(self.options)
        params["random_state"] = self.fit_summary_["seed"]
        storage.save(Path(path).expanduser(), self._fitted, params)

    def _recipe(self) -> Settings:
        """The settings that would fit this model again, with nothing left to choose."""
        return make_settings(
            self.n_components_ or "auto", self.mixing_, self.options, self.fit_summary_["seed"]
        )

    def _adopt(self, fitted: storage.Fitted) -> Self:
        self._fitted, self.n_components_ = fitted, fitted.model.k
        linear = all(coder.encoder.is_linear for coder in fitted.coders.sources)
        self.mixing_ = "linear" if linear else "nonlinear"
        self.shared_response_, self.fit_summary_ = fitted.shared, fitted.summary
        self.maps_ = view_maps(fitted.model, fitted.inputs)
        self.group_maps_ = group_maps(self.maps_, fitted.inputs)
        self.labels_, self.cleaning_ = fitted.inputs.labels, fitted.inputs.cleaning
        self.layouts_ = fitted.inputs.layouts
        return self

    def _encode(self, views: Any, warn_if_seen: bool = False) -> tuple[list[int], Tensor, Tensor]:
        """The views' positions in the model, their components, and where they are present."""
        check_is_fitted(self)
        inputs, device = self._fitted.inputs, find_device(self.device)
        matched, k = list(inputs.match(views)), self.n_components_
        for view, recording in matched:
            self._check_features(view, recording)

        def encode(pair: tuple[int, Recording]) -> Tensor:
            coder, stream = self._fitted.coders[pair[0]], pair[1].stream(device)
            return coder.encode(stream.filtered(inputs.means[pair[0]], coder.filters))[:, :k].cpu()

        size = max(prod(recording.shape) for _, recording in matched)
        with explaining_memory():
            outputs = torch.stack(spread(encode, matched, device, size))
        seen = [inputs.seen(*pair) for pair in matched if warn_if_seen]
        if warn_if_seen and np.concatenate(seen).sum() > _SEEN * sum(map(len, seen)):
            warnings.warn(
                "This score is inflated, as the model was fitted on these samples: even views that "
                "share nothing score well above zero. Score time that the fit has not seen.",
                InSampleWarning,
                stacklevel=3,
            )
        rows = np.array([recording.rows for _, recording in matched], np.float32)
        return [view for view, _ in matched], outputs, torch.from_numpy(rows)[..., None]

    def _check_features(self, view: int, recording: Recording) -> None:
        gone = ~recording.columns & ~np.isnan(self._fitted.inputs.means[view])
        if not (gone.any() and self.n_components_):
            return
        coder = self._fitted.model.coders[view]
        # Patterns carry the features' units, which filters divide out.
        weight = (coder.filters.norm(dim=1) * coder.patterns.norm(dim=0)).numpy()
        share = weight[gone].sum() / weight.sum()
        message = f"{recording.name} lacks {gone.sum()} fitted features, {share:.0%} of its weight."
        if share > _LOST_REFUSE and (recording.rows.any() or self._fitted.inputs.labels):
            raise InputError(f"{message} Pass the features that the model was fitted on.")
        if share > _LOST_WARN and recording.rows.any():
            warnings.warn(
                f"{message} They count as at their training mean.", DataWarning, stacklevel=4
            )


def load_model(path: str | Path) -> MultiViewICA:
    """Read a model that `MultiViewICA.save` or the command wrote. No code in the file is run."""
    fitted, params = storage.load(Path(path).expanduser())
    params["options"] = params["options"] and Options(**params["options"])
    return MultiViewICA(**params)._adopt(fitted)
