resources:
- bases/sphong.com.my.domain_elasticsearches.yaml
# +kubebuilder:scaffold:crdkustomizeresource
