{{ include "skewline.deployment" (dict "root" . "role" "trainer") }}
