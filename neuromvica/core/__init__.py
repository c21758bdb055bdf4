"""The numerical core, on tensors only.

Stacked data are (views, time, k). They come with `present`, a (views, time, 1) tensor of ones and
zeros, and are zero wherever it is, so that missing samples drop out of every sum.
"""
