apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - learner.yaml
configMapGenerator:
  - name: causeway
    files: [causeway.toml]
secretGenerator:
  - name: causeway
    envs: [secrets.env]  # Copy secrets.example.env, and keep the copy out of version control.
images:  # Each `newName` is where you pushed that image.
  - {name: causeway, newName: causeway, newTag: 0.2.0}
  - {name: causeway-proxy, newName: causeway-proxy, newTag: 0.2.0}
