# What the floor needs in place of a controller: the CRD that webapp.yaml
# compiles to, and the writes that each instance needs. The writes of one step
# go in parallel. $NAMESPACE, $NAME, $UID, $GENERATION and $GREETING are the
# instance's. The ApplySet's id and hash are stand-ins of the real length.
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
              status:
                type: object
                properties:
                  serviceName: {type: string}
                  state: {type: string}
                  conditions:
                    type: array
                    items:
                      type: object
                      properties:
                        type: {type: string}
                        status: {type: string}
                        reason: {type: string}
                        message: {type: string}
                        lastTransitionTime: {type: string}
                        observedGeneration: {type: integer}

create:
  - - path: /apis/bench.example.org/v1alpha1/namespaces/$NAMESPACE/webapps/$NAME
      type: application/merge-patch+json
      body:
        metadata:
          finalizers: [kro.run/finalizer]
          labels:
            app.kubernetes.io/managed-by: kro
            applyset.kubernetes.io/id: applyset-$UID-000000-v1
            kro.run/kro-version: devel
            kro.run/owned: "true"
            kro.run/resource-graph-definition-id: $UID
            kro.run/resource-graph-definition-name: webapp
          annotations:
            applyset.kubernetes.io/additional-namespaces: ""
            applyset.kubernetes.io/contains-group-kinds: ConfigMap,Deployment.apps,Service
            applyset.kubernetes.io/tooling: kro/devel
            internal.kro.run/applyset-inventory-hash: sha256:$UID-000000000000000000000000000

  - - &config
      path: /api/v1/namespaces/$NAMESPACE/configmaps/$NAME
      type: application/apply-patch+yaml
      body:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: $NAME
          labels: &labels
            app.kubernetes.io/managed-by: kro
            applyset.kubernetes.io/part-of: applyset-$UID-000000-v1
            kro.run/instance-group: bench.example.org
            kro.run/instance-id: $UID
            kro.run/instance-kind: WebApp
            kro.run/instance-name: $NAME
            kro.run/instance-namespace: $NAMESPACE
            kro.run/instance-version: v1alpha1
            kro.run/kro-version: devel
            kro.run/node-id: config
            kro.run/owned: "true"
        data: {greeting: $GREETING}
    - path: /apis/apps/v1/namespaces/$NAMESPACE/deployments/$NAME
      type: application/apply-patch+yaml
      body:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: $NAME
          labels: {<<: *labels, kro.run/node-id: deployment}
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
        metadata:
          name: $NAME
          labels: {<<: *labels, kro.run/node-id: service}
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
            state: ACTIVE
            conditions:
              - &true {type: Ready, status: "True", reason: Ready, message: "", observedGeneration: $GENERATION, lastTransitionTime: "2026-01-01T00:00:00Z"}
              - {<<: *true, type: InstanceManaged, reason: Managed, message: instance is properly managed with finalizers and labels}
              - {<<: *true, type: GraphResolved, reason: Resolved, message: runtime graph created and all resources resolved}
              - {<<: *true, type: ResourcesReady, reason: AllResourcesReady, message: all resources are created and ready}

edit:
  - [*config]
  - [*status]

# For fanout.yaml, the children's writes give way to this one and to copies of the ConfigMap's.
secret:
  path: /api/v1/namespaces/$NAMESPACE/secrets/$NAME
  type: application/apply-patch+yaml
  body:
    apiVersion: v1
    kind: Secret
    metadata: {name: $NAME, labels: {<<: *labels, kro.run/node-id: secret}}
