## Append samples of your project ##
resources:
- sphong.com_v1alpha1_elasticsearch.yaml
# +kubebuilder:scaffold:manifestskustomizesamples
