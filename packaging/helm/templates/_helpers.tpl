{{/* Takes the chart's context and a component. No label names a version, so that an upgrade leaves the holders alone. */}}
{{- define "airlock.labels" -}}
app.kubernetes.io/name: airlock
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "airlock.placement" -}}
automountServiceAccountToken: false
enableServiceLinks: false
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- end }}

{{/* The daemon's settings, as YAML. */}}
{{- define "airlock.settings" -}}
home: /var/lib/airlock/state
shim_cgroup: /sys/fs/cgroup/airlock/shims
key_file: /etc/airlock/secret/master.key
bucket: {{ required "set bucket.url to the cluster's bucket, as s3://NAME" .Values.bucket.url | quote }}
{{- if not .Values.clusterRanges }}
{{- fail "set clusterRanges to the ranges of the cluster's pods, Services and nodes" }}
{{- end }}
cluster_range: {{ toJson .Values.clusterRanges }}
host_name: $(NODE_NAME)
listen: $(NODE_IP):{{ .Values.ports.api }}
metrics_listen: $(NODE_IP):{{ .Values.ports.metrics }}
advertise: $(NODE_IP):{{ .Values.ports.peers }}
{{- if .Values.tlsSecretName }}
tls_cert: /etc/airlock/tls/tls.crt
tls_key: /etc/airlock/tls/tls.key
{{- end }}
{{- if and .Values.ingress.enabled .Values.ingress.previewDomain }}
preview_url: {{ printf "%s://%s" (ternary "http" "https" (empty .Values.ingress.tlsSecretName)) .Values.ingress.previewDomain | quote }}
{{- end }}
{{- end }}
