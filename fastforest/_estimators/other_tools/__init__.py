"""Lets shap, treelite and skl2onnx take a model as it is, and stops them where they would err."""
