# One conversion on a cluster of its own. Build and push the image of the Dockerfile beside this
# file, and create the Secret with the keys of the bucket, as docs/clusters.md shows. Then:
#   kubectl apply -f cluster_configs/kuberay/rayjob.yaml
# Validated offline only. docs/clusters.md has the sizing guide.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raysafe-convert
spec:
  entrypoint: raysafe convert s3://YOUR_BUCKET/corpus s3://YOUR_BUCKET/parquet --address auto
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: YOUR_REGISTRY/raysafe:0.1.0
              envFrom: [{secretRef: {name: raysafe-bucket}}]
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: YOUR_REGISTRY/raysafe:0.1.0
                envFrom: [{secretRef: {name: raysafe-bucket}}]
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {cpu: "8", memory: 16Gi}
