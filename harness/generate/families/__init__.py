"""The built-in families, by kind. The `aosp_` modules take the parameters of TensorFlow 1.13's zip tests."""
