apiVersion: v2
name: splice
description: One controller for kro's ResourceGraphDefinitions and Crossplane's XRDs, Compositions and packages
version: 0.1.0
# Usages need ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
