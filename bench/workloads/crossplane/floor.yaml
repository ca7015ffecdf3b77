# What the floor needs in place of a controller: the parts of webapp.yaml's CRD
# that are used, and the writes that each instance needs. The writes of one step
# go in parallel. $NAMESPACE, $NAME, $UID, $GENERATION and $GREETING are the
# instance's. Its inventory is in its spec, so the first write raises its generation.
crd:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: webapps.bench.example.org}
  spec:
    group: bench.example.org
    scope: Namespaced
    names: {kind: WebApp, plural: webapps}
    versions:
      - name: v1alpha1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                required: [image]
                properties:
                  image: {type: string}
                  replicas: {type: integer, default: 1}
                  greeting: {type: string, default: hello}
                  crossplane:
                    type: object
                    properties:
                      compositionRef: &ref {type: object, properties: {name: {type: string}}}
                      compositionRevisionRef: *ref
                      compositionUpdatePolicy: {type: string}
                      resourceRefs:
                        type: array
                        items: {type: object, properties: {apiVersion: {type: string}, kind: {type: string}, name: {type: string}}}
              status:
                type: object
                properties:
                  serviceName: {type: string}
                  conditions:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [type]
                    items:
                      type: object
                      required: [type]
                      properties:
                        type: {type: string}
                        status: {type: string}
                        reason: {type: string}
                        lastTransitionTime: {type: string}
                        observedGeneration: {type: integer}

create:
  - - path: /apis/bench.example.org/v1alpha1/namespaces/$NAMESPACE/webapps/$NAME
      type: application/merge-patch+json
      body:
        metadata:
          finalizers: [composite.apiextensions.crossplane.io]
          labels: &labels {crossplane.io/composite: $NAME}
        spec:
          crossplane:
            compositionRef: {name: webapp}
            compositionRevisionRef: {name: webapp-0000000}
            compositionUpdatePolicy: Automatic
            resourceRefs:
              - {apiVersion: apps/v1, kind: Deployment, name: $NAME}
              - {apiVersion: v1, kind: ConfigMap, name: $NAME}
              - {apiVersion: v1, kind: Service, name: $NAME}

  - - &config
      path: /api/v1/namespaces/$NAMESPACE/configmaps/$NAME
      type: application/apply-patch+yaml
      body:
        apiVersion: v1
        kind: ConfigMap
        metadata: &metadata
          name: $NAME
          labels: *labels
          annotations: {crossplane.io/composition-resource-name: config}
          ownerReferences:
            - {apiVersion: bench.example.org/v1alpha1, kind: WebApp, name: $NAME, uid: $UID, controller: true, blockOwnerDeletion: true}
        data: {greeting: $GREETING}
    - path: /apis/apps/v1/namespaces/$NAMESPACE/deployments/$NAME
      type: application/apply-patch+yaml
      body:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {<<: *metadata, annotations: {crossplane.io/composition-resource-name: deployment}}
        spec:
          replicas: 1
          selector: {matchLabels: {app: $NAME}}
          template:
            metadata: {labels: {app: $NAME}}
            spec:
              containers:
                - name: app
                  image: nginx
                  ports: [{containerPort: 8080}]
                  envFrom: [{configMapRef: {name: $NAME}}]
    - path: /api/v1/namespaces/$NAMESPACE/services/$NAME
      type: application/apply-patch+yaml
      body:
        apiVersion: v1
        kind: Service
        metadata: {<<: *metadata, annotations: {crossplane.io/composition-resource-name: service}}
        spec:
          clusterIP: None
          selector: {app: $NAME}
          ports: [{port: 80, targetPort: 8080}]

  - - &status
      path: /apis/bench.example.org/v1alpha1/namespaces/$NAMESPACE/webapps/$NAME/status
      type: application/json-patch+json
      body:
        - op: add
          path: /status
          value:
            serviceName: $NAME
            conditions:
              - &ready {type: Ready, status: "True", reason: Available, observedGeneration: $NEXT_GENERATION, lastTransitionTime: "2026-01-01T00:00:00Z"}
              - {<<: *ready, type: Synced, reason: ReconcileSuccess}

edit:
  - [*config]
  - - <<: *status
      body:
        - {op: replace, path: /status/conditions/0/observedGeneration, value: $GENERATION}
        - {op: replace, path: /status/conditions/1/observedGeneration, value: $GENERATION}

# For fanout.yaml, the children's writes give way to this one and to copies of the ConfigMap's.
secret:
  path: /api/v1/namespaces/$NAMESPACE/secrets/$NAME
  type: application/apply-patch+yaml
  body:
    apiVersion: v1
    kind: Secret
    metadata: {<<: *metadata, annotations: {crossplane.io/composition-resource-name: secret}}
