apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "airlock.labels" (list . "daemon") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "airlock.labels" (list . "daemon") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "airlock.labels" (list . "daemon") | nindent 8 }}
      annotations: {{ dict "checksum/files" (toJson .Values.files | sha256sum) | merge (deepCopy .Values.daemon.podAnnotations) | toJson }}
    spec:
      {{- include "airlock.placement" . | nindent 6 }}
      # Sandboxes outlive the pod, so they can be in neither its process namespace nor its network.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      priorityClassName: {{ .Values.daemon.priorityClassName | quote }}
      terminationGracePeriodSeconds: 120
      containers:
        - name: airlock
          image: {{ required "set image to the one that scripts/build-container-image made" .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          securityContext: {privileged: true}
          resources: {{ toJson .Values.daemon.resources }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: AIRLOCK_CONFIG, value: /dev/null}
            {{- range $name, $key := dict "AIRLOCK_DATABASE" "database" "AWS_ACCESS_KEY_ID" "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" "AWS_SECRET_ACCESS_KEY" }}
            - {name: {{ $name }}, valueFrom: {secretKeyRef: {name: {{ quote $.Values.secretName }}, key: {{ $key }}}}}
            {{- end }}
            - {name: AWS_REGION, value: {{ quote .Values.bucket.region }}}
            {{- with .Values.bucket.endpoint }}
            - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
            {{- end }}
            {{- range $name, $value := merge (deepCopy .Values.settings) (include "airlock.settings" . | fromYaml) }}
            - {name: {{ printf "AIRLOCK_%s" (upper $name) | quote }}, value: {{ join "," $value | quote }}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name, $port := .Values.ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          # A new host has to copy its files, try KVM and upload the base template.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          volumeMounts:
            - {name: node, mountPath: /var/lib/airlock}
            - {name: devices, mountPath: /node/dev}
            - {name: cgroup, mountPath: /node/cgroup}
            - {name: secret, mountPath: /etc/airlock/secret, readOnly: true}
            - {name: files, mountPath: /etc/airlock/files, readOnly: true}
            {{- if .Values.tlsSecretName }}
            - {name: tls, mountPath: /etc/airlock/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: node, hostPath: {path: {{ quote .Values.nodeFolder }}, type: DirectoryOrCreate}}
        - {name: devices, hostPath: {path: /dev}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup}}
        - {name: secret, secret: {secretName: {{ quote .Values.secretName }}, defaultMode: 0400}}
        - {name: files, configMap: {name: {{ .Release.Name }}-files}}
        {{- with .Values.tlsSecretName }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0400}}
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-files
  labels: {{- include "airlock.labels" (list . "daemon") | nindent 4 }}
data: {{ toJson .Values.files }}
